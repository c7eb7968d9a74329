//! Fills the location fields that an event lacks from MaxMind DB files. What the producer sent is never replaced.

use std::net::IpAddr;
use std::path::PathBuf;

use maxminddb::Reader;
use serde::Deserialize;
use weir_schemas::event::LOCATION;
use weir_schemas::table::ods;
use weir_schemas::{Error, Result, extra, json};

use super::draft::Draft;

/// What any of the City, ASN, ISP and Domain files may say of an address.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer<'a> {
    #[serde(borrow)]
    city: Place<'a>,
    country: Place<'a>,
    subdivisions: Vec<Place<'a>>,
    location: Point<'a>,
    postal: Postal<'a>,
    isp: Option<&'a str>,
    domain: Option<&'a str>,
    autonomous_system_organization: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place<'a> {
    iso_code: Option<&'a str>,
    #[serde(borrow)]
    names: Names<'a>,
}

#[derive(Default, Deserialize)]
struct Names<'a> {
    en: Option<&'a str>,
}

#[derive(Default, Deserialize)]
struct Point<'a> {
    latitude: Option<f64>,
    longitude: Option<f64>,
    time_zone: Option<&'a str>,
}

#[derive(Default, Deserialize)]
struct Postal<'a> {
    code: Option<&'a str>,
}

pub struct GeoIp {
    files: Vec<Reader<Vec<u8>>>,
    has_isp_file: bool,
}

impl GeoIp {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            Reader::open_readfile(path).map_err(|error| {
                Error::usage(format!("cannot read the GeoIP file {}", path.display()))
                    .detail(error)
                    .hint("`geoip` lists unpacked MaxMind DB files, such as GeoLite2-City.mmdb")
            })
        };
        let files = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
        Ok(Self { has_isp_file: files.iter().any(|file| file.metadata().database_type.contains("ISP")), files })
    }

    pub fn fill(&self, draft: &mut Draft<'_>) {
        let lacks = |column| column != ods::ELEVATION && draft.location(column).is_empty();
        if self.files.is_empty() || !LOCATION.iter().any(|field| lacks(field.column)) {
            return;
        }
        let Ok(address) = draft.location(ods::IP_ADDRESS).trim().parse::<IpAddr>() else { return };
        let mut filled = Vec::new();
        for file in &self.files {
            // An address that a file cannot hold, such as IPv6 in an IPv4 file, is one that it does not know.
            let found = file.lookup(address.to_canonical()).and_then(|found| found.decode::<Answer<'_>>());
            let Ok(Some(answer)) = found else { continue };
            for field in &LOCATION {
                if draft.location(field.column).is_empty()
                    && let Some(text) = self.column(&answer, field.column, address)
                {
                    draft.set_location(field.column, text.into());
                    filled.push(field.name);
                }
            }
        }
        if !filled.is_empty() {
            draft.extra.json(extra::GEOIP, &json::strings(filled));
        }
    }

    fn column(&self, answer: &Answer<'_>, column: usize, address: IpAddr) -> Option<String> {
        let text = match column {
            ods::LATITUDE => return answer.location.latitude.map(|degrees| (degrees + 0.0).to_string()),
            ods::LONGITUDE => return answer.location.longitude.map(|degrees| (degrees + 0.0).to_string()),
            ods::IPV6 => Some(if address.is_ipv6() { "1" } else { "0" }),
            ods::ISP => answer.isp.or(answer.autonomous_system_organization.filter(|_| !self.has_isp_file)),
            ods::DOMAIN => answer.domain,
            ods::ZIPCODE => answer.postal.code,
            ods::TIMEZONE => answer.location.time_zone,
            ods::CITY => answer.city.names.en,
            ods::REGION => answer.subdivisions.first()?.names.en,
            ods::COUNTRY => answer.country.iso_code,
            _ => None,
        };
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }
}
