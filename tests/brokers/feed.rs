//! A topic or queue of one test, on one of the stack's brokers.

use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::{Value, json};

pub use crate::clients::Broker;
use crate::support::job::{Job, TEN, event};
use crate::support::stack;

pub const PASSWORD: &str = "weir-secret";
pub const CATCH_UP: [&str; 2] = ["run", "--until-caught-up"];

/// For each broker: tests share it, but one that kills it has it alone.
static USERS: [RwLock<()>; 3] = [const { RwLock::new(()) }; 3];

impl Broker {
    pub const ALL: [Self; 3] = [Self::Pulsar, Self::Mqtt, Self::Rabbitmq];

    /// Keeps the broker from being killed. A test takes each broker once at most, and in the order of [`Self::ALL`].
    pub fn share(self) -> RwLockReadGuard<'static, ()> {
        USERS[self as usize].read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_alone(self) -> RwLockWriteGuard<'static, ()> {
        USERS[self as usize].write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its key under `source`.
    pub fn key(self) -> &'static str {
        ["pulsar", "mqtt", "rabbitmq"][self as usize]
    }

    /// Its name in `deploy/stack`.
    pub fn server(self) -> &'static str {
        ["pulsar", "mosquitto", "rabbitmq"][self as usize]
    }

    pub fn port(self) -> u16 {
        stack::port([6650, 1883, 5672][self as usize])
    }

    pub fn url_at(self, address: &str) -> String {
        format!("{}://{address}", ["pulsar", "mqtt", "amqp"][self as usize])
    }

    pub fn tls_url(self) -> String {
        let (scheme, port) = [("pulsar+ssl", 6651), ("mqtts", 8883), ("amqps", 5671)][self as usize];
        format!("{scheme}://127.0.0.1:{}", stack::port(port))
    }
}

pub struct Feed {
    pub broker: Broker,
    pub name: String,
}

impl Feed {
    pub fn new(broker: Broker) -> Self {
        let feed = Self::missing(broker);
        feed.create();
        feed
    }

    /// One that the broker does not know.
    pub fn missing(broker: Broker) -> Self {
        Self { broker, name: stack::unique_name() }
    }

    pub fn create(&self) {
        self.broker.create(self.broker.port(), &self.name).expect("start the servers with `deploy/stack up brokers`");
    }

    pub fn publish(&self, messages: &[String]) {
        self.broker.publish(self.broker.port(), &self.name, messages).unwrap();
    }

    /// The broker's section of `source`, with the settings of `more` in place of the usual ones.
    pub fn section(&self, more: Value) -> Value {
        let mut section = match self.broker {
            Broker::Pulsar => json!({"topics": [self.name]}),
            Broker::Mqtt => json!({"topics": [self.name], "client_id": self.name}),
            Broker::Rabbitmq => json!({"queues": [self.name], "username": "weir", "password": PASSWORD}),
        };
        section["url"] = self.broker.url_at(&format!("127.0.0.1:{}", self.broker.port())).into();
        section.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        section
    }

    /// A whole configuration, with [`Self::section`] as its source.
    pub fn settings(&self, more: Value) -> Value {
        json!({"source": {self.broker.key(): self.section(more)}})
    }

    pub fn job(&self) -> Job {
        Job::embedded(self.settings(json!({})))
    }
}

/// Events with no id, so that one which comes twice is stored twice. The number of each is its value.
pub fn events(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| numbered(number).to_string()).collect()
}

pub fn numbered(number: usize) -> Value {
    event(TEN + number as i64, &format!("p{}", number % 50), json!(number))
}

pub fn stored(job: &Job) -> usize {
    job.counts()["stored"].as_u64().unwrap_or_default() as usize
}

/// The store has the events of `0..count`, each once.
#[track_caller]
pub fn assert_each_once(job: &Job, count: usize) {
    let found =
        job.sql(r#"select count(*), count(distinct "value"), cast(max("value") as integer) from @"t_ods_event""#);
    assert_eq!(found, json!([[count, count, count - 1]]), "{}", job.log());
}

/// Makes a test for each broker out of a function that takes one.
macro_rules! for_each_broker {
    ($test:ident) => {
        mod $test {
            use crate::feed::Broker;

            #[test]
            fn pulsar() {
                super::$test(Broker::Pulsar);
            }

            #[test]
            fn mqtt() {
                super::$test(Broker::Mqtt);
            }

            #[test]
            fn rabbitmq() {
                super::$test(Broker::Rabbitmq);
            }
        }
    };
}

pub(crate) use for_each_broker;
