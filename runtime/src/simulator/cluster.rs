//! A cluster: real readers and tasks around an exchange that repeats batches, has overlapping writers, and loses what a
//! dying writer had not yet sent. Partitions and tasks move at any moment, and their old owners go on.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use weir_aggregator::Presence;
use weir_ingest::kafka::decode::partition_name;
use weir_ingest::record::{Position, Record};
use weir_schemas::config::{Cluster, Config, TooLate};
use weir_schemas::event::Event;
use weir_schemas::span::{DAY, Span};
use weir_schemas::table::joined;
use weir_schemas::{Error, ErrorKind, Millis, Result};
use weir_store::Store;

use super::input::START;
use super::owner::TOPIC;
use super::scenario::{Act, Scenario};
use super::store::{Connection, Server};
use super::{check, one_in, pick, world};
use crate::exchange::{Batch, Seat, Splitter};
use crate::journal::{Committed, Holder, Journal, Message};
use crate::patient::Patient;
use crate::shards::{Division, Stage};
use crate::snapshot::Snapshot;
use crate::task::{Pause, Role, Step, Task};

const NOW: Millis = START + DAY;
const STAGES: [Stage; 2] = [Stage::Ingest, Stage::Aggregate];

struct Reader {
    partition: usize,
    next: usize,
    splitter: Splitter,
    /// Sent, and not yet in the topic.
    on_the_way: Vec<Message>,
}

struct Member {
    seat: Seat,
    connection: Arc<Connection>,
    journal: Journal,
    task: Task,
    next: usize,
    unpublished: VecDeque<Committed>,
    published: u64,
}

struct Simulation {
    rng: RefCell<Rng>,
    scenario: Scenario,
    server: Arc<Server>,
    seats: Vec<Seat>,
    /// The partitions of both internal topics, in the order of `seats`.
    logs: RefCell<Vec<Vec<Message>>>,
    has_faults: bool,
}

impl Simulation {
    fn one_in(&self, times: u32) -> bool {
        one_in(&mut self.rng.borrow_mut(), times)
    }

    fn below(&self, end: usize) -> usize {
        self.rng.borrow_mut().usize(..end)
    }

    fn log_of(&self, stage: Stage, shard: u32) -> usize {
        self.seats.iter().position(|seat| (seat.stage, seat.shard) == (stage, shard)).unwrap()
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::read(&self.server.connect_soundly()).unwrap()
    }

    /// A task that dies here has sent its batch to some shards only.
    fn post(&self, messages: &[Message]) -> Result<()> {
        for message in messages {
            if self.has_faults && self.one_in(60) {
                return Err(Error::new(ErrorKind::Held, "died while it sent"));
            }
            self.logs.borrow_mut()[self.log_of(Stage::Aggregate, message.shard)].push(message.clone());
        }
        Ok(())
    }

    fn start_reader(&self, partition: usize) -> Reader {
        let (name, seat) = (partition_name(TOPIC, partition as i32), self.seats[0]);
        let next = self.snapshot().taken(&name).unwrap_or_default();
        let mut splitter = Splitter::new(seat.shards, seat.generation, self.scenario.config.time.cap_by_receipt);
        splitter.begin(0, name, (TOPIC.into(), self.scenario.partitions.len() as i32), next);
        Reader { partition, next: next as usize, splitter, on_the_way: Vec::new() }
    }

    fn read(&self, reader: &mut Reader, records: usize) {
        let all = &self.scenario.partitions[reader.partition];
        for sent in all.iter().skip(reader.next).take(records) {
            reader.next += 1;
            let items = self.scenario.parser.items(sent.text.as_bytes(), NOW, &String::new);
            let next = Position { offset: reader.next as u64, digest: 0 };
            reader.splitter.take(0, Record { next, received: sent.received, items }, &mut reader.on_the_way);
        }
        if reader.next == all.len() {
            reader.splitter.set_presence(0, Presence::Idle);
        }
        reader.splitter.tick(pick(&mut self.rng.borrow_mut(), &[200, 200, 1000]), &|_| None, &mut reader.on_the_way);
        // Each shard's messages arrive in order, but one shard's may be far behind another's.
        let arrived: Vec<_> = self.seats.iter().map(|_| !self.has_faults || self.one_in(2)).collect();
        for message in reader.on_the_way.extract_if(.., |message| arrived[message.shard as usize]) {
            self.logs.borrow_mut()[self.log_of(Stage::Ingest, message.shard)].push(message);
        }
    }

    fn start_member(&self, seat: Seat) -> Option<Member> {
        let connection =
            Arc::new(if self.has_faults { self.server.connect(|| ()) } else { self.server.connect_soundly() });
        let holder = Holder { host: "simulated".into(), pid: 0, realm: None, token: self.rng.borrow_mut().u64(..) };
        let (store, skew) =
            (Patient::with_longest_pause(connection.clone(), Duration::ZERO), self.below(3) as Millis * 5000);
        let recovered =
            Journal::open(store, &seat.task(), holder, Arc::new(move || NOW + skew)).and_then(|mut journal| {
                journal.claim()?;
                let task =
                    Task::recover(&self.scenario.config, Role::Shard(seat), &mut journal, &|sent| self.post(sent))?;
                Ok((journal, task))
            });
        let (journal, mut task) = world::survived(recovered, &connection)?;
        task.set_workflows(self.scenario.releases.last().unwrap().workflows.clone(), NOW);
        task.commit_bytes = pick(&mut self.rng.borrow_mut(), &[300, 2000, 1 << 20]);
        let (next, published) = (task.progress().input.unwrap_or_default() as usize, journal.pointer().commit);
        Some(Member { seat, connection, journal, task, next, unpublished: VecDeque::new(), published })
    }

    fn take(&self, member: &mut Member, batches: usize) -> Result<()> {
        let log = self.log_of(member.seat.stage, member.seat.shard);
        for message in self.logs.borrow()[log].iter().skip(member.next).take(batches) {
            member.next += 1;
            member.task.feed([Step::Batch(Box::new(Batch::decode(
                &message.bytes,
                message.stamp,
                member.next as u64,
            )?))]);
        }
        loop {
            let store = member.journal.store();
            let pause = member.task.work(&mut |table, keys| store.get(table, keys), NOW, member.published)?;
            if pause == Pause::Full || !self.has_faults || self.one_in(2) {
                member.unpublished.push_back(member.journal.commit(member.task.seal(NOW).commit)?);
            }
            while let Some(committed) = member.unpublished.pop_front_if(|_| !self.has_faults || self.one_in(2)) {
                committed.publish(&**member.journal.store(), &|sent| self.post(sent))?;
                member.published = committed.published.commit;
                member.journal.acknowledge(committed.published);
            }
            if pause == Pause::Drained {
                return Ok(());
            }
        }
    }

    fn run_with_faults(&self) {
        let (mut readers, mut members) = (Vec::<Reader>::new(), Vec::<Member>::new());
        for _ in 0..self.below(600) {
            match self.below(40) {
                0..3 => readers.push(self.start_reader(self.below(self.scenario.partitions.len()))),
                3 if !readers.is_empty() => drop(readers.remove(self.below(readers.len()))),
                4..9 => members.extend(self.start_member(self.seats[self.below(self.seats.len())])),
                9 if self.one_in(4) => check::verify(&self.scenario, &self.server.connect_soundly()),
                10..18 if !readers.is_empty() => {
                    let place = self.below(readers.len());
                    self.read(&mut readers[place], self.below(5));
                }
                _ if !members.is_empty() => {
                    let mut member = members.remove(self.below(members.len()));
                    member.task.feed(self.one_in(6).then_some(Step::Refresh));
                    let taken = self.take(&mut member, self.below(8));
                    members.extend(world::survived(taken, &member.connection).map(|()| member));
                }
                _ => {}
            }
        }
    }

    fn finish(&mut self) {
        self.has_faults = false;
        self.server.quiesce();
        for partition in 0..self.scenario.partitions.len() {
            self.read(&mut self.start_reader(partition), usize::MAX);
        }
        for seat in &self.seats {
            let mut member = self.start_member(*seat).unwrap();
            self.take(&mut member, usize::MAX).unwrap();
            member.task.feed([Step::Refresh]);
            self.take(&mut member, 0).unwrap();
            member.journal.release().unwrap();
        }
    }

    fn check(&self) {
        let (scenario, server, counts) = (&self.scenario, &self.server, self.snapshot().counts());
        let in_turn =
            scenario.partitions.iter().enumerate().flat_map(|(partition, records)| {
                (0..records.len()).map(move |offset| Act::Record { partition, offset })
            });
        let straight = world::run_straight(scenario, &in_turn.collect::<Vec<_>>());
        let single = Snapshot::read(&straight.connect_soundly()).unwrap().counts();
        assert_eq!(
            [counts.read, counts.stored, counts.duplicate, counts.rejected],
            [single.read, single.stored, single.duplicate, single.rejected]
        );
        for (table, count) in [
            (&scenario.tables.events, counts.stored),
            (&scenario.tables.rejects, counts.rejected),
            (&scenario.tables.alerts, counts.alerts),
        ] {
            assert_eq!(server.rows(table, "").len() as u64, count, "the rows of {}", table.name);
        }
        assert!(self.snapshot().windows().values().all(|frontier| frontier.open_written));
        check::verify(scenario, &server.connect_soundly());
        check::notifications(scenario, server);
        self.check_pairs();
        if scenario.in_order {
            let late = counts.aggregations.values().map(|counts| counts.late + counts.too_late).sum::<u64>();
            assert_eq!(late, 0, "a watermark overtook events that were in order");
        }
    }

    /// The join's rows against a nested loop over ODS.
    fn check_pairs(&self) {
        let Some(join) = self.scenario.config.joins.first() else { return };
        let events: Vec<_> = self.server.rows(&self.scenario.tables.events, "").into_iter().map(Event::from).collect();
        let mut expected = BTreeSet::new();
        for (left, right) in events.iter().flat_map(|left| events.iter().map(move |right| (left, right))) {
            let is_pair = (left.event_type(), right.event_type()) == (&join.left, &join.right)
                && left.key != right.key
                && (join.lower.millis()..=join.upper.millis()).contains(&(right.time() - left.time()))
                && join.left_key.text(left).is_some_and(|key| Some(key) == join.right_key.text(right))
                && join.filter.as_ref().is_none_or(|filter| filter.test_pair("", left, right) == Ok(true));
            expected.extend(is_pair.then(|| [left.key.clone(), right.key.clone()]));
        }
        let rows = self.server.rows(&self.scenario.tables.joined[0], "");
        let pairs = rows
            .iter()
            .map(|row| [joined::LEFT_EVENT, joined::RIGHT_EVENT].map(|side| row.cells().text(side).to_owned()));
        assert_eq!(pairs.filter(|[_, right]| !right.is_empty()).collect::<BTreeSet<_>>(), expected);
    }
}

/// Panics if a promise is broken.
pub fn simulate(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (mut scenario, shards) = (Scenario::new(&mut rng), rng.u32(1..4));
    // Which events are late depends on timing, so nothing may depend on which are.
    let mut config = Config::clone(&scenario.config);
    config.joins.iter_mut().for_each(|join| join.allowed_lateness = Some(Span(30 * DAY)));
    (config.time.too_late, scenario.settings.repairs) = (TooLate::Repair, true);
    config.source = Config::parse(&format!("source: {{kafka: {{topics: [{TOPIC}]}}}}")).unwrap().source;
    config.cluster = Some(Cluster { shards });
    scenario.config = Arc::new(config);

    // A cluster runs only on HBase.
    let mut servers = std::iter::repeat_with(|| Server::new(rng.fork(), None));
    let server = servers.find(|server| !server.connect_soundly().is_transactional()).unwrap();
    let generation = Division(Some(shards)).require(&server.connect_soundly()).unwrap().generation;
    let seats: Vec<_> = STAGES
        .iter()
        .flat_map(|stage| (0..shards).map(|shard| Seat { stage: *stage, shard, shards, generation }))
        .collect();
    let logs = RefCell::new(vec![Vec::new(); seats.len()]);
    let mut simulation = Simulation { rng: RefCell::new(rng), scenario, server, seats, logs, has_faults: true };
    simulation.run_with_faults();
    simulation.finish();
    simulation.check();
}
