//! Reads JSON of any shape through `map`. The whole record becomes the body.

use std::borrow::Cow;

use weir_schemas::config::{Mapped, Mapping};
use weir_schemas::table::ods;
use weir_schemas::{Millis, json};

use super::draft::{Draft, present, text_or_digits};
use super::{Checked, Flaw, time};
use crate::record::Reason;

/// Takes a valid JSON object.
pub fn read<'a>(draft: &mut Draft<'a>, record: &'a str, mapping: &'a Mapping, offset: Millis) -> Checked<()> {
    let name = |setting: &str, mapped: &Mapped| match mapped {
        Mapped::Path(path) => format!("{path} (map.{setting})"),
        Mapped::Fixed(_) => format!("map.{setting}"),
    };
    let text = |setting, mapped: Option<&'a Mapped>| match mapped {
        None => Ok(Cow::Borrowed("")),
        Some(Mapped::Fixed(text)) => Ok(text.into()),
        Some(mapped @ Mapped::Path(path)) => present(json::walk(record, &path.0)).map_or(Ok("".into()), |json| {
            text_or_digits(json).ok_or_else(|| Flaw::wrong_type(&name(setting, mapped), json, "a string or a number"))
        }),
    };
    let time = |setting, mapped: Option<&'a Mapped>| match (mapped, text(setting, mapped)?) {
        (Some(mapped), text) if !text.is_empty() => {
            time::of_text(&text, offset).map(Some).map_err(|cause| time::flaw(&name(setting, mapped), &text, &cause))
        }
        _ => Ok(None),
    };
    let missing = |setting, mapped| Flaw::new(Reason::InvalidEvent, format!("{} is missing", name(setting, mapped)));

    draft.event_type = text("type", Some(&mapping.event_type))?;
    if draft.event_type.is_empty() {
        return Err(missing("type", &mapping.event_type));
    }
    let source_time = time("time", Some(&mapping.time))?;
    draft.observed_at = time("observedTime", mapping.observed_time.as_ref())?;
    draft.has_source_time = source_time.is_some();
    draft.time = source_time.or(draft.observed_at).ok_or_else(|| missing("time", &mapping.time))?;
    draft.id = text("id", mapping.id.as_ref())?;
    draft.set_location(ods::IP_ADDRESS, text("ipAddress", mapping.ip_address.as_ref())?);
    draft.set_body(record);
    draft.principal = text("principal", mapping.principal.as_ref())?;
    draft.principals = draft.principal.clone();
    if draft.principal.contains('|') {
        let mut source = json::Object::default();
        source.json("principals", &json::strings([&draft.principal]));
        draft.extra.nest(weir_schemas::extra::SOURCE, source);
    }
    Ok(())
}
