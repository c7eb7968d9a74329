//! Which proxy a URL goes through, by the environment variables that curl reads.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use ureq::http::Uri;

/// The proxy for a URL, if it has one. `variable` reads the environment.
pub(super) fn for_url(url: &Uri, variable: &dyn Fn(&str) -> Option<String>) -> Option<Proxy> {
    let read = |name: &str| {
        [name.to_lowercase(), name.into()].iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
    };
    let host = url.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let exceptions = read("NO_PROXY").unwrap_or_default().to_lowercase();
    if exceptions.split([',', ' ']).any(|entry| covers(entry, &host)) {
        return None;
    }
    let name = if url.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let proxy = Proxy::new(&read(name).or_else(|| read("ALL_PROXY"))?);
    if proxy.is_err() {
        tracing::warn!("the proxy in {name} or ALL_PROXY is not a URL, so notifications are sent without it");
    }
    proxy.ok()
}

/// Whether an entry of `NO_PROXY` names this host. Names are not resolved.
fn covers(entry: &str, host: &str) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return host.parse::<IpAddr>().is_ok_and(|address| network.contains(&address));
    }
    if let Ok(address) = entry.trim_matches(['[', ']']).parse::<IpAddr>() {
        return host.parse() == Ok(address);
    }
    // Such as `*`, `10.*` or `192.168.`.
    if entry.ends_with(['*', '.']) && host.starts_with(entry.trim_end_matches('*')) {
        return true;
    }
    let domain = entry.trim_start_matches('*').trim_matches('.');
    !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_host(url: &str, environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        for_url(&url.parse().unwrap(), &variable).map(|proxy| proxy.host().into())
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let secure = [("HTTPS_PROXY", "http://secure:3128"), ("http_proxy", "")];
        assert_eq!(proxy_host("http://hook/", &secure), None);
        assert_eq!(proxy_host("https://hook/", &secure).as_deref(), Some("secure"));
        let both = [("http_proxy", "plain:3128"), ("ALL_PROXY", "any:3128")];
        assert_eq!(proxy_host("http://hook/", &both).as_deref(), Some("plain"));
        assert_eq!(proxy_host("https://hook/", &both).as_deref(), Some("any"));
    }

    #[test]
    fn no_proxy_takes_networks_addresses_and_domains() {
        let exceptions = "10.0.0.0/8, fd00::/8,::1,Example.com,.svc,*.corp,192.168.*";
        let environment = [("HTTP_PROXY", "proxy:3128"), ("NO_PROXY", exceptions)];
        let is_direct = |host: &str| proxy_host(&format!("http://{host}:9093/"), &environment).is_none();
        for host in ["10.1.2.3", "[fd12::1]", "[::1]", "example.com", "a.EXAMPLE.com", "a.svc", "a.corp", "192.168.0.1"]
        {
            assert!(is_direct(host), "{host}");
        }
        for host in ["11.1.2.3", "[fe12::1]", "badexample.com", "svc.org"] {
            assert!(!is_direct(host), "{host}");
        }
        assert_eq!(proxy_host("http://10.0.0.1/", &[("HTTP_PROXY", "proxy:3128"), ("no_proxy", "*")]), None);
    }
}
