//! Which field is the time, the type, the principal and the value. Names count most, and values confirm them.

use std::net::IpAddr;

use weir_schemas::value;

use super::shape::{Place, Shape};
use super::survey::Column;
use super::times::{self, Spelling};

/// Each list has the likeliest first.
const TYPES: &str = "eventname eventtype type event metric measurement kind action operation op name n category";
const ACTORS: &str = "principal user username account customer card device deveui sensor meter machine station vehicle \
                      asset serial client host hostname node orig remote ip site location";
const IDS: &str = "eventid id uuid uid messageid deduplicationid readingid transactionid requestid";
const READINGS: &str =
    "value v val asdouble asint amount reading temperature temp mag price total duration latency bytes";
/// Numbers that measure nothing.
const LABELS: &str = "id version port status code zip zipcode year month day hour tz seq index lat latitude lon lng \
                      longitude pid p lsn cnt sequence number";
const MAX_TYPES: usize = 200;

/// The place of a word in a list, or of the whole name.
fn rank(list: &str, words: &[String]) -> Option<usize> {
    list.split_whitespace().position(|known| known == words.concat() || words.iter().any(|word| word == known))
}

fn rank_of_name(list: &str, column: &Column) -> Option<usize> {
    let name = column.words().concat();
    list.split_whitespace().position(|known| known == name)
}

/// The event time.
pub struct Time<'a> {
    pub place: Place<'a>,
    /// The time of day, if it has a field of its own.
    pub clock: Option<Place<'a>>,
    pub spelling: Spelling,
}

/// Hands out each field once.
pub struct Roles<'a> {
    shape: &'a Shape,
    free: Vec<Place<'a>>,
}

impl<'a> Roles<'a> {
    pub fn new(shape: &'a Shape) -> Self {
        Self { shape, free: shape.places().collect() }
    }

    /// Takes the field with the lowest score among those that most records have. Of equals, the first.
    fn take<S: Ord>(&mut self, score: impl Fn(Place<'a>) -> Option<S>) -> Option<Place<'a>> {
        let common = self.free.iter().enumerate().filter(|(_, place)| place.column.cells.len() * 2 > place.among);
        let (_, index) = common.filter_map(|(index, place)| Some((score(*place)?, index))).min()?;
        Some(self.free.remove(index))
    }

    pub fn time(&mut self) -> Option<Time<'a>> {
        let shape = self.shape;
        let place = self.take(|place| {
            let column = place.column;
            times::spelling_of(column)?;
            let is_other = rank("start updated modified expires expiry birth ingested", &column.words()).is_some();
            let missing = place.among - column.cells.len().min(place.among);
            Some((!shape.is_own(place), missing, !times::is_hinted(column), is_other, column.path.0.len()))
        })?;
        let column = place.column;
        let is_date = shape.is_own(place) && column.mostly(|text| !text.contains(':') && text.parse::<f64>().is_err());
        let whole = |clock: Place<'_>| {
            let cells = column.cells.iter().zip(column.texts()).zip(clock.column.texts());
            let cells = cells.map(|(((record, _), date), clock)| (*record, format!("\"{date} {clock}\"")));
            times::spelling_of(&Column { path: column.path.clone(), cells: cells.collect() })
        };
        let clock = self.take(|clock| {
            (is_date && shape.is_own(clock) && times::is_clock(clock.column) && whole(clock).is_some()).then_some(())
        });
        let spelling = clock.map_or_else(|| times::spelling_of(column), whole)?;
        self.free.retain(|other| times::spelling_of(other.column).is_none());
        Some(Time { place, clock, spelling })
    }

    pub fn event_type(&mut self) -> Option<Place<'a>> {
        let shape = self.shape;
        self.take(|place| {
            let column = place.column;
            let (distinct, count) = (column.distinct(), column.cells.len());
            let repeats = distinct <= MAX_TYPES && (distinct * 2 <= count || count < 20);
            let fits =
                count >= place.among && repeats && !column.is_numeric() && column.mostly(|text| text.len() <= 128);
            // `user.name` and `device.type` say nothing of the event.
            let all_words = column.all_words();
            let is_of_actor = all_words.len() > column.words().len() && rank(ACTORS, &all_words).is_some();
            let is_wrapping = column.texts().all(|text| text.starts_with("Feature"));
            let rank = rank_of_name(TYPES, column).filter(|_| fits && !is_of_actor && !is_wrapping)?;
            Some((rank, !shape.is_own(place), column.path.0.len()))
        })
    }

    /// It is looked for before the principal, and may be the same field.
    pub fn address(&self) -> Option<Place<'a>> {
        let is_address = |place: &&Place<'_>| {
            let column = place.column;
            column.texts().filter(|text| text.parse::<IpAddr>().is_ok()).count() * 2 > place.among
        };
        self.free.iter().find(is_address).copied()
    }

    pub fn principal(&mut self) -> Option<Place<'a>> {
        let named = self.take(|place| {
            let (column, words) = (place.column, place.column.words());
            let is_name = |word: &String| {
                rank(ACTORS, std::slice::from_ref(word)).is_some()
                    || rank("id name eui arn email addr address h number no", std::slice::from_ref(word)).is_some()
            };
            let is_identity =
                words.last().is_some_and(is_name) && column.mostly(|text| !["true", "false"].contains(&text));
            let is_reading = column.is_numeric() && !column.mostly(|text| !text.contains('.'));
            let is_placeholder = column.mostly(|text| text == "-");
            let rank = rank(ACTORS, &column.all_words()).filter(|_| is_identity && !is_reading && !is_placeholder)?;
            Some((rank, rank_of_name(ACTORS, column).is_none() && !words.concat().ends_with("name")))
        });
        // Else a name or an id that comes again and again.
        named.or_else(|| {
            self.take(|place| {
                let column = place.column;
                let is_id = column.words().last().is_some_and(|word| word == "id" || word == "name");
                let is_text =
                    !column.is_numeric() && column.mostly(|text| text.len() <= 64 && value::parse(text).is_none());
                let repeats = column.distinct() * 2 <= column.cells.len();
                (repeats && (is_id || is_text && column.distinct() > 2)).then_some(!is_id)
            })
        })
    }

    pub fn id(&mut self) -> Option<Place<'a>> {
        let shape = self.shape;
        self.take(|place| {
            let column = place.column;
            let is_unique = column.distinct() * 10 >= column.cells.len() * 6;
            Some((rank_of_name(IDS, column).filter(|_| is_unique && shape.is_own(place))?, column.path.0.len()))
        })
    }

    /// `names` are the spellings of a latitude or a longitude.
    pub fn coordinate(&mut self, names: &str) -> Option<Place<'a>> {
        self.take(|place| rank_of_name(names, place.column).filter(|_| place.column.is_numeric()))
    }

    /// The fields of the body that could be the value, the likeliest first.
    pub fn readings(&self) -> Vec<&'a Column> {
        let is_reading = |column: &&Column| {
            let is_label = column.words().last().is_some_and(|word| rank(LABELS, std::slice::from_ref(word)).is_some());
            let is_hinted = rank(READINGS, &column.words()).is_some();
            !is_label && (column.is_numeric() || is_hinted && column.mostly(|text| value::parse(text).is_some()))
        };
        let own = self.free.iter().filter(|place| self.shape.is_own(**place));
        let mut columns: Vec<_> = own.map(|place| place.column).filter(is_reading).collect();
        columns.sort_by_key(|column| rank(READINGS, &column.words()).unwrap_or(usize::MAX));
        columns
    }
}
