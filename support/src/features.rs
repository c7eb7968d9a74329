//! Refusing work that this build of weir was compiled without.

use weir_schemas::Error;

/// The features that a plain `cargo install` has, as the root `Cargo.toml` lists them.
const DEFAULT: [&str; 3] = ["kafka", "kafka-logins", "tls"];

/// The error for `what`, such as "source.kafka", which needs a Cargo feature that this build lacks.
pub fn missing_feature(what: &str, feature: &str) -> Error {
    let install = "in weir's source folder, run `cargo install --locked --path .";
    let hint = match feature {
        _ if DEFAULT.contains(&feature) => format!("{install}`, without --no-default-features"),
        "pulsar" => format!("install protoc (Debian: protobuf-compiler); then, {install} --features pulsar`"),
        _ => format!("{install} --features {feature}`; `--features full` has every feature"),
    };
    Error::usage(format!("{what} needs the feature `{feature}`, and this weir was built without it")).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_has_the_command_that_installs_the_feature() {
        let hint = |feature| missing_feature("it", feature).hint.unwrap();
        assert!(hint("kafka").contains("`cargo install --locked --path .`"));
        assert!(hint("mqtt").contains("`cargo install --locked --path . --features mqtt`"));
        assert!(hint("pulsar").contains("--features pulsar`") && hint("pulsar").contains("protoc"));
    }

    #[test]
    fn the_default_features_are_those_of_the_manifest() {
        assert!(include_str!("../../Cargo.toml").contains(&format!("\ndefault = {DEFAULT:?}\n")));
    }
}
