//! Fills the location fields that an event lacks from MaxMind DB files. What the producer sent is never replaced.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::SystemTime;

use maxminddb::{Reader, WithinOptions};
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use weir_schemas::event::LOCATION;
use weir_schemas::table::ods;
use weir_schemas::{Error, Millis, Result, extra, json};

use super::draft::Draft;

/// How often the files are looked at, to see whether they have been replaced.
const CHECK_EVERY: Millis = 1000;
/// How many of a file's networks are read to see whether weir knows its layout.
const SAMPLE: usize = 10_000;

/// What any of the City, Country, Enterprise, ASN, ISP and Domain files may say of an address.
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
    traits: Traits<'a>,
}

/// An Enterprise file has here what the ASN, ISP and Domain files have at the top.
#[derive(Default, Deserialize)]
struct Traits<'a> {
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

impl Answer<'_> {
    /// With `asn_is_isp`, the organisation of the autonomous system stands in for a missing ISP.
    fn column(&self, column: usize, asn_is_isp: bool) -> Option<String> {
        let text = match column {
            ods::LATITUDE => return self.location.latitude.map(|degrees| (degrees + 0.0).to_string()),
            ods::LONGITUDE => return self.location.longitude.map(|degrees| (degrees + 0.0).to_string()),
            ods::ISP => match self.isp.or(self.traits.isp) {
                None if asn_is_isp => {
                    self.autonomous_system_organization.or(self.traits.autonomous_system_organization)
                }
                isp => isp,
            },
            ods::DOMAIN => self.domain.or(self.traits.domain),
            ods::ZIPCODE => self.postal.code,
            ods::TIMEZONE => self.location.time_zone,
            ods::CITY => self.city.names.en,
            ods::REGION => self.subdivisions.first()?.names.en,
            ods::COUNTRY => self.country.iso_code,
            _ => None,
        };
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }
}

/// One file's content.
struct Database {
    path: PathBuf,
    reader: Reader<Vec<u8>>,
    /// Whether it is known, and has been logged, that weir cannot read its records.
    is_reported: AtomicBool,
}

impl Database {
    fn read(path: &Path) -> Result<Self> {
        let reader = Reader::open_readfile(path).map_err(|error| {
            Error::usage(format!("cannot read the GeoIP file {}", path.display()))
                .detail(error)
                .hint("`geoip` lists unpacked MaxMind DB files, such as GeoLite2-City.mmdb")
        })?;
        let database = Self { path: path.into(), reader, is_reported: AtomicBool::new(false) };
        if !database.has_known_layout() {
            database.report("no location field was found in it");
        }
        Ok(database)
    }

    fn has_known_layout(&self) -> bool {
        let Ok(networks) = self.reader.networks(WithinOptions::default()) else { return false };
        for network in networks.take(SAMPLE).flatten() {
            if let Ok(Some(answer)) = network.decode::<Answer<'_>>()
                && LOCATION.iter().any(|field| answer.column(field.column, true).is_some())
            {
                return true;
            }
        }
        false
    }

    fn report(&self, cause: impl std::fmt::Display) {
        if !self.is_reported.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "weir cannot read the layout of the GeoIP file {} ({}): {cause}; it reads those of MaxMind's City, \
                 Country, Enterprise, ASN, ISP and Domain files",
                self.path.display(),
                self.reader.metadata().database_type
            );
        }
    }

    fn look_up(&self, address: IpAddr) -> Option<Answer<'_>> {
        // An address that a file cannot hold, such as IPv6 in an IPv4 file, is one that it does not know.
        let found = self.reader.lookup(address.to_canonical()).ok()?;
        found.decode().inspect_err(|error| self.report(error)).ok()?
    }
}

/// A file's length and time of change, if it is there.
type Version = Option<(u64, SystemTime)>;

fn version_of(path: &Path) -> Version {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The files of `geoip`, each as it last could be read.
pub struct GeoIp {
    paths: Vec<PathBuf>,
    databases: RwLock<Vec<Database>>,
    /// Of the last attempt to read each file.
    versions: Mutex<Vec<Version>>,
    checked_at: AtomicI64,
}

impl GeoIp {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let versions = Mutex::new(paths.iter().map(|path| version_of(path)).collect());
        let databases = RwLock::new(paths.iter().map(|path| Database::read(path)).collect::<Result<_>>()?);
        Ok(Self { paths: paths.into(), databases, versions, checked_at: AtomicI64::new(0) })
    }

    pub fn fill(&self, draft: &mut Draft<'_>, now: Millis) {
        let lacks = |column| column != ods::ELEVATION && draft.location(column).is_empty();
        if self.paths.is_empty() || !LOCATION.iter().any(|field| lacks(field.column)) {
            return;
        }
        let Ok(address) = draft.location(ods::IP_ADDRESS).trim().parse::<IpAddr>() else { return };
        if now.abs_diff(self.checked_at.load(Ordering::Relaxed)) >= CHECK_EVERY as u64 {
            self.checked_at.store(now, Ordering::Relaxed);
            self.read_replaced_files();
        }
        let databases = self.databases.read();
        let has_isp_file = databases.iter().any(|database| {
            let kind = &database.reader.metadata().database_type;
            kind.contains("ISP") || kind.contains("Enterprise")
        });
        let mut filled = Vec::new();
        for answer in databases.iter().filter_map(|database| database.look_up(address)) {
            for field in &LOCATION {
                if !draft.location(field.column).is_empty() {
                    continue;
                }
                let text = match field.column {
                    ods::IPV6 => Some(if address.is_ipv6() { "1" } else { "0" }.into()),
                    column => answer.column(column, !has_isp_file),
                };
                if let Some(text) = text {
                    draft.set_location(field.column, text.into());
                    filled.push(field.name);
                }
            }
        }
        if !filled.is_empty() {
            draft.extra.json(extra::GEOIP, &json::strings(filled));
        }
    }

    /// Other threads go on with the old content meanwhile.
    fn read_replaced_files(&self) {
        let Some(mut versions) = self.versions.try_lock() else { return };
        for (index, path) in self.paths.iter().enumerate() {
            let version = version_of(path);
            if version == versions[index] {
                continue;
            }
            versions[index] = version;
            match Database::read(path) {
                Ok(database) => {
                    self.databases.write()[index] = database;
                    tracing::info!("read the new GeoIP file {}", path.display());
                }
                Err(error) => tracing::warn!("{}; its earlier content stays in use", error.message),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::parse::Parser;
    use crate::testing::{NOW, event, geoip_file, with_geoip};

    fn filled(parser: &Parser, now: Millis, column: usize) -> String {
        let sent = event(0, json!({"source": {"time": NOW, "location": {"ipAddress": "10.1.2.3"}}}));
        parser.event(sent.as_bytes(), now).unwrap().event.cells().text(column).into()
    }

    #[test]
    fn an_enterprise_file_has_the_isp_and_domain_under_traits() {
        let (config, file) = with_geoip("", "Lund");
        let traits = json!({"isp": "Net AB", "domain": "net.example", "autonomous_system_organization": "AS"});
        std::fs::write(&file, geoip_file("GeoIP2-Enterprise", &json!({"traits": traits}))).unwrap();
        let parser = Parser::new(&config).unwrap();
        assert_eq!([ods::ISP, ods::DOMAIN].map(|column| filled(&parser, NOW, column)), ["Net AB", "net.example"]);
    }

    #[test]
    fn a_layout_that_fills_nothing_is_reported_at_the_start() {
        let (_, file) = with_geoip("", "Lund");
        assert!(!Database::read(file.path()).unwrap().is_reported.into_inner());
        for answer in [json!({"country": "SE", "city": "Lund"}), json!({"country_code": "SE"})] {
            std::fs::write(&file, geoip_file("other", &answer)).unwrap();
            assert!(Database::read(file.path()).unwrap().is_reported.into_inner(), "{answer}");
        }
    }

    #[test]
    fn a_replaced_file_is_followed_once_it_is_whole() {
        let ((config, file), (_, newer)) = (with_geoip("", "Lund"), with_geoip("", "Malmö"));
        let parser = Parser::new(&config).unwrap();
        assert_eq!(filled(&parser, NOW, ods::CITY), "Lund");
        std::fs::write(&file, "half").unwrap();
        assert_eq!(filled(&parser, NOW + CHECK_EVERY, ods::CITY), "Lund");
        std::fs::rename(&newer, &file).unwrap();
        assert_eq!(filled(&parser, NOW + 2 * CHECK_EVERY, ods::CITY), "Malmö");
    }
}
