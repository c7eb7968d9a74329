//! A TCP proxy on loopback, which stands for a network that fails.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Shared {
    sockets: Mutex<Vec<TcpStream>>,
    stopped: AtomicBool,
    lose_answer: AtomicBool,
    answered_bytes: AtomicUsize,
    /// Held while nothing is to pass.
    stall: Mutex<()>,
}

pub struct Proxy {
    pub address: String,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(server: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, shared) = (listener.local_addr().unwrap().to_string(), Arc::<Shared>::default());
        let proxy = Self { address, shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let server = TcpStream::connect(&server).unwrap();
                for (from, to, answers) in [(&client, &server, false), (&server, &client, true)] {
                    to.set_nodelay(true).unwrap();
                    shared.sockets.lock().unwrap().push(from.try_clone().unwrap());
                    let (from, to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    std::thread::spawn(move || shared.relay(from, to, answers));
                }
            }
        });
        proxy
    }

    /// Closes the connections that are open, and goes on taking new ones.
    pub fn drop_connections(&self) {
        for socket in self.shared.sockets.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// The next call arrives, and its connection closes in place of the answer.
    pub fn lose_next_answer(&self) {
        self.shared.lose_answer.store(true, SeqCst);
    }

    /// Holds back all traffic for a while, and returns when it flows again.
    pub fn stall(&self, time: std::time::Duration) {
        let _stall = self.shared.stall.lock().unwrap();
        std::thread::sleep(time);
    }

    /// How much the server has sent.
    pub fn answered_bytes(&self) -> usize {
        self.shared.answered_bytes.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
        self.drop_connections();
    }
}

impl Shared {
    fn relay(&self, mut from: TcpStream, mut to: TcpStream, answers: bool) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(self.stall.lock());
            self.answered_bytes.fetch_add(if answers { length } else { 0 }, SeqCst);
            if (answers && self.lose_answer.swap(false, SeqCst)) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
