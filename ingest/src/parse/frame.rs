//! A record with a hole where one of its arrays was. A rejected element is kept in it, so that it can be replayed with
//! the fields that stood around it.

use weir_schemas::json;
use weir_schemas::path::{JsonPath, Step};

use super::cursor::Cursor;

/// Of each object on the way, this much is kept beside the element. Every bad element gets a copy.
const KEPT_BYTES: usize = 16 << 10;

/// The text before the hole, and after it.
#[derive(Clone, Default)]
pub struct Frame {
    before: String,
    after: String,
}

impl Frame {
    /// The hole is the last of `arrays`, which lies in `at`.
    pub fn around_array(at: &Cursor<'_>, arrays: &[JsonPath]) -> Self {
        let Some((path, earlier)) = arrays.split_last() else { return Self::default() };
        let mut frame = at.outer.map(|outer| Self::around_element(outer, earlier).clone()).unwrap_or_default();
        frame.enter(at.json, &path.0);
        frame
    }

    /// The hole is the only element of that array.
    pub fn around_element<'a>(at: &'a Cursor<'_>, arrays: &[JsonPath]) -> &'a Self {
        at.frame.get_or_init(|| {
            let mut frame = Self::around_array(at, arrays);
            frame.before.push('[');
            frame.after.insert(0, ']');
            frame
        })
    }

    /// The record, with this in the hole.
    pub fn fill(&self, json: &str) -> Vec<u8> {
        [&self.before, json, &self.after].concat().into_bytes()
    }

    /// Moves the hole along `steps` into `container`.
    fn enter(&mut self, container: &str, steps: &[Step]) {
        let Some((step, rest)) = steps.split_first() else { return };
        let container = json::held(container).unwrap_or(container.into());
        let (name, rest) = match step {
            Step::Index(index) => {
                self.before.extend(["["].into_iter().chain(std::iter::repeat_n("null,", *index)));
                self.after.insert(0, ']');
                return self.enter(json::step(&container, step).unwrap_or_default(), rest);
            }
            Step::Key(name) if json::member(&container, name).is_some() => (name.clone(), rest),
            Step::Key(_) => (json::dotted_name(steps).unwrap_or_default(), &[][..]),
        };
        self.before.push('{');
        let mut room = KEPT_BYTES;
        for (key, value) in json::members(&container).filter(|(key, _)| *key != name) {
            let Some(left) = room.checked_sub(key.len() + value.len()) else { continue };
            room = left;
            json::push_string(&mut self.before, &key);
            self.before.extend([":", &json::compact(value), ","]);
        }
        json::push_string(&mut self.before, &name);
        self.before.push(':');
        self.after.insert(0, '}');
        self.enter(json::member(&container, &name).unwrap_or_default(), rest);
    }
}
