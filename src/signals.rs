//! How the process ends. On SIGINT and SIGTERM it stops cleanly, and in any case within ten seconds.

use std::io;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const DEADLINE: Duration = Duration::from_millis(9500);

/// Ends the process without the C libraries' exit handlers, which would free OpenSSL under Kafka clients that are still
/// closing in the background, and crash it.
pub fn exit(code: u8) -> ! {
    signal_hook::low_level::exit(code.into())
}

/// Calls `stop` at the first signal. Ending abruptly after that is as safe as a crash is.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        signals.forever().next();
        tracing::info!("stopping");
        stop();
        std::thread::sleep(DEADLINE);
        eprintln!(
            "error: the stop took too long, as when the store is away; the next run goes on from the last commit"
        );
        exit(1);
    })?;
    Ok(())
}
