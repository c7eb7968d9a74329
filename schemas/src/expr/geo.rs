//! `distance()`.

use super::Value;
use super::functions::not;

const EARTH_RADIUS_KM: f64 = 6371.0;

/// The great-circle distance between two locations in kilometres, by the haversine formula.
pub(super) fn distance(a: &Value<'_>, b: &Value<'_>) -> Result<f64, String> {
    let latitudes = (radians(a, "latitude", 90.0)?, radians(b, "latitude", 90.0)?);
    let longitudes = (radians(a, "longitude", 360.0)?, radians(b, "longitude", 360.0)?);
    let haversine = |(a, b): (f64, f64)| ((b - a) / 2.0).sin().powi(2);
    let central = haversine(latitudes) + latitudes.0.cos() * latitudes.1.cos() * haversine(longitudes);
    Ok(2.0 * EARTH_RADIUS_KM * central.sqrt().min(1.0).asin())
}

fn radians(location: &Value<'_>, name: &str, most: f64) -> Result<f64, String> {
    let degrees = match location.get(&name.into()) {
        None | Some(Value::Null) => return Err(format!("`{name}` is missing")),
        Some(value @ Value::Text(text)) => crate::value::parse(text).ok_or_else(|| not(value, "a number"))?,
        Some(value) => value.number().ok_or_else(|| not(value, "a number"))?,
    };
    if degrees.abs() <= most { Ok(degrees.to_radians()) } else { Err(format!("{degrees} is no {name}")) }
}
