//! The one loop that makes a task work. Live runs, backtracks, `workflow test` and the simulator all use it.

use weir_schemas::period::{Period, PeriodRequest};
use weir_schemas::{Millis, Result};

use super::reads::{Reader, Reads};
use super::{Command, Pause, Step, Task};

/// What [`Task::run`] came to.
pub(crate) enum Run {
    Paused(Pause),
    /// It cannot go on without these. Fetch them, and [supply](Task::supply) them.
    Needs(Box<Reads>),
}

/// Lends out a task for a moment. Where other threads look at the task, this takes a lock.
pub(crate) trait TaskAccess {
    fn with_task<T>(&mut self, act: impl FnOnce(&mut Task) -> T) -> T;
}

impl TaskAccess for Task {
    fn with_task<T>(&mut self, act: impl FnOnce(&mut Task) -> T) -> T {
        act(self)
    }
}

/// Takes a task's steps until there are none or its commit is full. The task is not held while the store is read.
/// Commits up to `published` are in the tables.
pub(crate) fn advance(
    task: &mut impl TaskAccess,
    reader: &mut dyn Reader,
    now: Millis,
    published: u64,
) -> Result<Pause> {
    loop {
        let mut reads = match task.with_task(|task| task.run(now, published))? {
            Run::Paused(pause) => return Ok(pause),
            Run::Needs(reads) => reads,
        };
        reads.fetch(&task.with_task(|task| task.config.clone()), reader)?;
        task.with_task(|task| task.supply(*reads))?;
    }
}

/// Answers requests as of the steps that the task has taken, and reads the store for what it lacks.
pub(crate) fn merge_periods(
    task: &mut impl TaskAccess,
    reader: &mut dyn Reader,
    requests: &[Option<PeriodRequest>],
) -> Result<Vec<Option<Period>>> {
    loop {
        let (periods, mut reads) = task.with_task(|task| {
            let periods = requests.iter().map(|request| task.keyed_stage.period(request.clone()?)).collect();
            (periods, task.keyed_stage.take_reads())
        });
        if reads.is_empty() {
            return Ok(periods);
        }
        reads.fetch(&task.with_task(|task| task.config.clone()), reader)?;
        task.with_task(|task| task.supply(reads))?;
    }
}

/// Owns a task, and knows what to do with its commits.
pub(crate) trait Driver: TaskAccess {
    /// Calls [`advance`] with its store, its clock and its last published commit.
    fn advance(&mut self) -> Result<Pause>;

    /// Seals a commit, and sends it on its way.
    fn commit(&mut self) -> Result<()>;

    fn feed(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.with_task(|task| task.feed(steps));
    }

    /// Works through the task's steps until they are done, or one commit is full and on its way.
    fn work(&mut self) -> Result<Pause> {
        let pause = self.advance()?;
        if pause == Pause::Full {
            self.commit()?;
        }
        Ok(pause)
    }

    /// Takes these steps, over as many commits as they need. What is left of the last is not yet committed.
    fn finish(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        self.feed(steps);
        while self.work()? == Pause::Full {}
        Ok(())
    }

    /// Has a command carried out, after the steps that the task already has.
    fn execute(&mut self, command: Command) -> Result<()> {
        self.with_task(|task| task.command(command));
        self.finish([])
    }
}
