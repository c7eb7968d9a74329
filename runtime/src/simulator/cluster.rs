//! A cluster: real readers and tasks around an exchange that repeats batches, has overlapping writers, and loses what a
//! dying writer had not yet sent. Partitions and tasks move at any moment, and their old owners go on.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use weir_aggregator::PartitionStatus;
use weir_ingest::record::{Position, Record};
use weir_ingest::source::kafka::decode::partition_name;
use weir_schemas::config::{Cluster, Config, TooLate};
use weir_schemas::event::Event;
use weir_schemas::table::joined;
use weir_schemas::time::span::{DAY, MINUTE, Span};
use weir_schemas::{Error, ErrorKind, Millis, Result};
use weir_store::Store;
use weir_store::retry::RetryingStore;

use super::input::START;
use super::rules::{Rule, Subject};
use super::runner::TOPIC;
use super::scenario::{Act, Scenario};
use super::store::{Connection, Server};
use super::{Reached, check, one_in, oracle, pick, world};
use crate::checkpoint::snapshot::Snapshot;
use crate::checkpoint::topology::{Stage, Topology};
use crate::checkpoint::{CheckpointLog, Committed, Holder, Message};
use crate::task::exchange::{Batch, Partitioner, ShardAssignment};
use crate::task::{Pause, Step, Task, TaskScope, driver};

const NOW: Millis = START + DAY;
const STAGES: [Stage; 2] = [Stage::Ingest, Stage::Aggregate];

struct Reader {
    partition: usize,
    next: usize,
    partitioner: Partitioner,
    /// Sent, and not yet in the topic.
    on_the_way: Vec<Message>,
}

struct Member {
    assignment: ShardAssignment,
    connection: Arc<Connection>,
    log: CheckpointLog,
    task: Task,
    next: usize,
    unpublished: VecDeque<Committed>,
    published: u64,
}

struct Simulation {
    rng: RefCell<Rng>,
    scenario: Scenario,
    server: Arc<Server>,
    assignments: Vec<ShardAssignment>,
    /// The partitions of both internal topics, in the order of `assignments`.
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
        self.assignments.iter().position(|assignment| (assignment.stage, assignment.shard) == (stage, shard)).unwrap()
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
        let (name, assignment) = (partition_name(TOPIC, partition as i32), self.assignments[0]);
        let next = self.snapshot().taken(&name).unwrap_or_default();
        let mut partitioner =
            Partitioner::new(assignment.shards, assignment.generation, self.scenario.config.time.cap_by_receipt);
        partitioner.begin(0, name, (TOPIC.into(), self.scenario.partitions.len() as i32), next);
        Reader { partition, next: next as usize, partitioner, on_the_way: Vec::new() }
    }

    fn read(&self, reader: &mut Reader, records: usize) {
        let all = &self.scenario.partitions[reader.partition];
        for sent in all.iter().skip(reader.next).take(records) {
            reader.next += 1;
            let items = self.scenario.parser.items(sent.text.as_bytes(), NOW, &String::new);
            let next = Position { offset: reader.next as u64, digest: 0 };
            reader.partitioner.take(0, Record { next, received: sent.received, items }, &mut reader.on_the_way);
        }
        if reader.next == all.len() {
            reader.partitioner.set_presence(0, PartitionStatus::Idle);
        }
        reader.partitioner.tick(pick(&mut self.rng.borrow_mut(), &[200, 200, 1000]), &|_| None, &mut reader.on_the_way);
        // Each shard's messages arrive in order, but one shard's may be far behind another's.
        let arrived: Vec<_> = self.assignments.iter().map(|_| !self.has_faults || self.one_in(2)).collect();
        for message in reader.on_the_way.extract_if(.., |message| arrived[message.shard as usize]) {
            self.logs.borrow_mut()[self.log_of(Stage::Ingest, message.shard)].push(message);
        }
    }

    fn start_member(&self, assignment: ShardAssignment) -> Option<Member> {
        let connection =
            Arc::new(if self.has_faults { self.server.connect(|| ()) } else { self.server.connect_soundly() });
        let holder = Holder { host: "simulated".into(), pid: 0, realm: None, token: self.rng.borrow_mut().u64(..) };
        let (store, skew) =
            (RetryingStore::with_longest_pause(connection.clone(), Duration::ZERO), self.below(3) as Millis * 5000);
        let recovered =
            CheckpointLog::open(store, &assignment.task(), holder, Arc::new(move || NOW + skew)).and_then(|mut log| {
                log.claim()?;
                let task = Task::recover(&self.scenario.config, TaskScope::Shard(assignment), &mut log, &|sent| {
                    self.post(sent)
                })?;
                Ok((log, task))
            });
        let (log, mut task) = world::survived(recovered, &connection)?;
        task.set_workflows(self.scenario.releases.last().unwrap().workflows.clone(), NOW);
        task.commit_bytes = pick(&mut self.rng.borrow_mut(), &[300, 2000, 1 << 20]);
        let (next, published) = (task.progress().input.unwrap_or_default() as usize, log.manifest().commit);
        Some(Member { assignment, connection, log, task, next, unpublished: VecDeque::new(), published })
    }

    fn take(&self, member: &mut Member, batches: usize) -> Result<()> {
        let log = self.log_of(member.assignment.stage, member.assignment.shard);
        for message in self.logs.borrow()[log].iter().skip(member.next).take(batches) {
            member.next += 1;
            member.task.feed([Step::Batch(Box::new(Batch::decode(
                &message.bytes,
                message.stamp,
                member.next as u64,
            )?))]);
        }
        loop {
            let mut store: &dyn Store = &**member.log.store();
            let pause = driver::advance(&mut member.task, &mut store, NOW, member.published)?;
            if pause == Pause::Full || !self.has_faults || self.one_in(2) {
                member.unpublished.push_back(member.log.commit(member.task.seal(NOW).commit)?);
            }
            while let Some(committed) = member.unpublished.pop_front_if(|_| !self.has_faults || self.one_in(2)) {
                committed.publish(&**member.log.store(), &|sent| self.post(sent))?;
                member.published = committed.published.commit;
                member.log.acknowledge(committed.published);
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
                4..9 => members.extend(self.start_member(self.assignments[self.below(self.assignments.len())])),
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
        for assignment in &self.assignments {
            let mut member = self.start_member(*assignment).unwrap();
            self.take(&mut member, usize::MAX).unwrap();
            if assignment.stage == Stage::Aggregate && !self.scenario.rules.is_empty() {
                member.task.feed([Step::Watermark(self.last_watermark())]);
            }
            member.task.feed([Step::Refresh]);
            self.take(&mut member, 0).unwrap();
            member.log.release().unwrap();
        }
    }

    /// Later than ticks can take any shard. Rules end at it, so that it is known which windows they have judged.
    fn last_watermark(&self) -> Millis {
        self.scenario.partitions.iter().flatten().map(|record| record.received).max().unwrap() + 15 * MINUTE
    }

    /// Whether a rule's alerts follow from the events alone, given that each partition has them in order.
    fn is_defined(&self, rule: &Rule) -> bool {
        let Subject::Events(events) = &rule.subject else { return true };
        // `on_event` sees the order of arrival, which is known only for one principal of one partition. And a read by
        // another key may lag.
        let aggregations = &self.scenario.settings.aggregations;
        self.scenario.partitions.len() == 1
            && events.key == "principal"
            && rule.reads.iter().all(|read| aggregations[read.aggregation].key == ["principal"])
    }

    /// Only for events in order, since it depends on timing which others are late.
    fn check_alerts(&self) -> Reached {
        let mut records = Vec::new();
        for (partition, all) in self.scenario.partitions.iter().enumerate() {
            records.extend(all.iter().enumerate().map(|(offset, record)| (record.received, partition, offset)));
        }
        records.sort();
        let mut history: Vec<_> =
            records.into_iter().map(|(_, partition, offset)| Act::Record { partition, offset }).collect();
        history.push(Act::Watermark(self.last_watermark()));
        let mut expected = oracle::expect(&self.scenario, &history);
        expected.reached.remove("event");
        for rule in self.scenario.rules.iter().filter(|rule| self.is_defined(rule)) {
            check::alerts(&self.scenario, &self.server, rule, &expected);
            if matches!(rule.subject, Subject::Events(_)) && expected.alerts.iter().any(|it| it.workflow == rule.id) {
                expected.reached.insert("event");
            }
        }
        expected.reached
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
pub fn simulate(mut scenario: Scenario, mut rng: Rng) -> Reached {
    let shards = rng.u32(1..4);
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
    let generation = Topology(Some(shards)).require(&server.connect_soundly()).unwrap().generation;
    let assignments: Vec<_> = STAGES
        .iter()
        .flat_map(|stage| {
            (0..shards).map(|shard| ShardAssignment {
                stage: *stage,
                shard,
                shards,
                generation,
                sharding: Default::default(),
            })
        })
        .collect();
    let logs = RefCell::new(vec![Vec::new(); assignments.len()]);
    let mut simulation = Simulation { rng: RefCell::new(rng), scenario, server, assignments, logs, has_faults: true };
    simulation.run_with_faults();
    simulation.finish();
    simulation.check();
    if simulation.scenario.in_order && !simulation.scenario.rules.is_empty() {
        simulation.check_alerts()
    } else {
        Reached::new()
    }
}
