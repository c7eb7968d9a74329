//! A broker's URL, taken apart.

use percent_encoding::percent_decode_str;

use super::Secret;

/// The two schemes of a kind of broker, each with its usual port.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schemes {
    pub plain: (&'static str, u16),
    pub tls: (&'static str, u16),
}

/// Where a broker is, and who logs in to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Whether the scheme asks for TLS.
    pub is_tls: bool,
    /// A name or an IP address. One of version 6 has its brackets.
    pub host: String,
    /// The scheme's usual port, unless the URL has one.
    pub port: u16,
    /// Who logs in.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// What follows the `/` after the port, decoded.
    pub path: String,
}

impl Address {
    /// `None` unless it is `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/PATH]`, with one of these schemes.
    pub(super) fn parse(url: &str, schemes: Schemes) -> Option<Self> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
        let (scheme, rest) = url.split_once("://")?;
        let (_, usual_port) = [schemes.plain, schemes.tls].into_iter().find(|(known, _)| *known == scheme)?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        // An `@` in the path is the end of a password with a `/`, whose start would be shown as the host.
        if path.contains(['@', '?', '#', '/']) {
            return None;
        }
        let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = match login.split_once(':') {
            Some((username, password)) => (Some(decode(username)?), Some(decode(password)?.into())),
            None if login.is_empty() => (None, None),
            None => (Some(decode(login)?), None),
        };
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if !server.ends_with(']') => (host, port.parse().ok()?),
            _ => (server, usual_port),
        };
        let is_tls = scheme == schemes.tls.0;
        is_host(host).then_some(Self { is_tls, host: host.into(), port, username, password, path: decode(path)? })
    }

    /// Takes the login of the settings beside the URL, where they give one.
    pub(super) fn with_login(self, username: Option<&String>, password: Option<&Secret>) -> Self {
        Self { username: username.cloned().or(self.username), password: password.cloned().or(self.password), ..self }
    }
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)),
    }
}

/// Shows `host:port`, and so no secret.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
