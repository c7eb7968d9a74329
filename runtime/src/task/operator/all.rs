//! Every operator of a task, in the order in which they get an event.

use super::{Aggregations, EventOperator, JoinOperator, Operator, SequenceOperator, WindowOperator};

pub(in crate::task) struct Operators {
    pub windows: Vec<WindowOperator>,
    pub joins: Vec<JoinOperator>,
    pub sequences: SequenceOperator,
    pub events: EventOperator,
}

impl Operators {
    pub fn iter(&self) -> impl Iterator<Item = &dyn Operator> {
        let windows = self.windows.iter().map(|operator| operator as &dyn Operator);
        let joins = self.joins.iter().map(|operator| operator as &dyn Operator);
        windows.chain(joins).chain([&self.sequences as &dyn Operator, &self.events])
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Operator> {
        let windows = self.windows.iter_mut().map(|operator| operator as &mut dyn Operator);
        let joins = self.joins.iter_mut().map(|operator| operator as &mut dyn Operator);
        windows.chain(joins).chain([&mut self.sequences as &mut dyn Operator, &mut self.events])
    }

    pub fn len(&self) -> usize {
        self.windows.len() + self.joins.len() + 2
    }

    /// The operator at a place in [`Self::iter`], with the aggregations of the others.
    #[inline]
    pub fn lend(&mut self, place: usize) -> (&mut dyn Operator, Aggregations<'_>) {
        let Some(place) = place.checked_sub(self.windows.len()) else {
            let (before, rest) = self.windows.split_at_mut(place);
            let (own, after) = rest.split_at_mut(1);
            return (&mut own[0], Aggregations::around(before, after));
        };
        let operator: &mut dyn Operator = match place.checked_sub(self.joins.len()) {
            None => &mut self.joins[place],
            Some(0) => &mut self.sequences,
            Some(_) => &mut self.events,
        };
        (operator, Aggregations::around(&self.windows, &[]))
    }
}
