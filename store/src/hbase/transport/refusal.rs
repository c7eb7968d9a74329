//! Sorts HBase's exceptions into outages, which pass, and refusals, which waiting does not mend.

use weir_schemas::Error;

const TOO_LARGE: [&str; 5] = ["exceeds limit", "KeyValue size too large", "Row length", "RowTooBig", "RequestTooBig"];
/// `DoNotRetryIOException` is not among them, since it also stands for a disabled table and a lost scanner.
const FORBIDDEN: [&str; 5] = [
    "NoSuchColumnFamily",
    "IllegalArgument",
    "ConstraintException",
    "UnsupportedOperation",
    "Timestamp for KV out of range",
];

pub fn missing_table(table: &str, address: &str) -> Error {
    Error::usage(format!("table {table} does not exist in HBase at {address}"))
        .hint("run the statements that `weir schema` prints in Phoenix")
}

pub fn missing_login(address: &str) -> Error {
    Error::usage(format!("HBase at {address} asks for a Kerberos login, and weir has none"))
        .hint("set `store.hbase.kerberos`: a principal and a keytab, or {} for the ticket that `kinit` got")
}

/// `trace` is a Java stack trace, which names the exception's class and those of its causes.
pub fn sort(address: &str, table: &str, trace: &str) -> Error {
    let cause: String = trace.lines().next().unwrap_or_default().chars().take(400).collect();
    let mentions = |names: &[&str]| names.iter().any(|name| trace.contains(name));
    // A gateway's batch names a missing table in place of its exception: `Failed 1 action: rengine:nope: 1 time`.
    if mentions(&["TableNotFoundException", &format!("action: {table}: "), &format!("actions: {table}: ")]) {
        missing_table(table, address)
    } else if mentions(&["Authentication is required"]) {
        missing_login(address)
    } else if mentions(&["AccessDenied"]) {
        Error::failure(format!("HBase at {address} gives weir no permission for a call on {table}"))
            .detail(cause)
            .hint("grant weir's user R and W on the tables of its schema, and R on Phoenix's SYSTEM:CATALOG")
    } else if mentions(&TOO_LARGE) {
        Error::failure(format!("HBase at {address} refused a row of {table} as too large"))
            .detail(cause)
            .hint("weir needs HBase's default limits, such as 10 MiB for hbase.server.keyvalue.maxsize")
    } else if mentions(&FORBIDDEN) {
        refused(address, table).detail(cause)
    } else {
        Error::unavailable(format!("HBase at {address} could not serve {table}"))
            .detail(cause)
            .hint("check that HBase is up and the table is enabled")
    }
}

pub fn refused(address: &str, table: &str) -> Error {
    Error::failure(format!("HBase at {address} refused a call on {table}"))
        .hint("check the table's permissions, and that `weir schema` made it")
}

#[cfg(test)]
mod tests {
    use weir_schemas::ErrorKind;

    use super::*;

    #[test]
    fn only_a_refusal_that_can_pass_is_an_outage() {
        for (trace, kind) in [
            ("java.io.IOException: KeyValue size too large", ErrorKind::Failure),
            ("org.apache.hadoop.hbase.client.RowTooBigException: Max row size allowed: 1024", ErrorKind::Failure),
            ("Failed 1 action: org.apache.hadoop.hbase.constraint.ConstraintException: no", ErrorKind::Failure),
            ("FailedSanityCheckException: Timestamp for KV out of range", ErrorKind::Failure),
            ("org.apache.hadoop.hbase.security.AccessDeniedException: Insufficient permissions", ErrorKind::Failure),
            ("org.apache.hadoop.hbase.TableNotEnabledException: s:t is disabled", ErrorKind::Unavailable),
            ("org.apache.hadoop.hbase.RegionTooBusyException: Over memstore limit", ErrorKind::Unavailable),
        ] {
            assert_eq!(sort("server", "s:t", trace).kind, kind, "{trace}");
        }
    }
}
