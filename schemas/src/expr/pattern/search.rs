//! Searches text with a DFA that is built as it is needed, and pays for the building from the step budget.
//!
//! The engines of `regex-automata` cannot be stopped, and what they take depends on what they have cached. Here an
//! evaluation pays for each transition the first time that it takes it, cached or not. So the same event always costs
//! the same steps, in a live run and in a backtrack.

use std::sync::Arc;

use foldhash::HashMap;
use regex_automata::nfa::thompson::{self, NFA, State as NfaState, WhichCaptures};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::StateID;
use regex_automata::{MatchKind, Span};
use regex_syntax::hir::Hir;

use super::syntax::TOO_LARGE;
use crate::expr::budget::{BYTES_PER_STEP, Budget};

/// An NFA may take this much, or more in proportion to a long pattern.
const MAX_NFA_BYTES: usize = 2 << 20;
const NFA_BYTES_PER_SOURCE_BYTE: usize = 96;
const VISITS_PER_STEP: usize = 4;
/// What a DFA state takes beside its row and its threads.
const STATE_BYTES: usize = 96;

/// Where a transition leads, if not to a state.
const UNKNOWN: u32 = u32::MAX;
const MATCH: u32 = u32::MAX - 1;
const NO_MATCH: u32 = u32::MAX - 2;

/// What assertions such as `\b` and `^` can tell of a byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ByteKind {
    /// There is no byte: the text starts here.
    Start,
    Word,
    LineFeed,
    CarriageReturn,
    OtherAscii,
    /// The first byte of a longer character, and those after it.
    Leading,
    Continuing,
}

impl ByteKind {
    fn of(byte: u8) -> Self {
        match byte {
            b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' => Self::Word,
            b'\n' => Self::LineFeed,
            b'\r' => Self::CarriageReturn,
            0x80..0xc0 => Self::Continuing,
            0xc0.. => Self::Leading,
            _ => Self::OtherAscii,
        }
    }
}

/// A place between two bytes: the NFA states that reading up to it has led to, and the byte before it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    threads: Arc<[StateID]>,
    previous: ByteKind,
}

#[derive(Clone, Copy)]
struct Transition {
    /// Where the next state's row starts, or one of the three constants above.
    next: u32,
    steps: u32,
    /// The last evaluation that paid for it.
    paid_by: u64,
}

/// A compiled pattern, with the part of its DFA that has been needed so far.
pub(super) struct Searcher {
    nfa: NFA,
    /// Finds the first place where a match could start.
    prefilter: Option<Prefilter>,
    /// Bytes that the pattern cannot tell apart share a column. The last column is for the end of the text.
    columns: [u8; 256],
    row_length: usize,
    states: Vec<State>,
    rows: HashMap<State, u32>,
    /// The row of the state with no threads, by the kind of the byte before it.
    start_rows: [u32; 7],
    transitions: Vec<Transition>,
    dfa_bytes: usize,
    /// For each NFA state, the last round of [`Self::follow`] that visited it.
    visited: Vec<u64>,
    round: u64,
}

/// Compiles a pattern whose source has `source_length` bytes.
pub(super) fn compile(hir: &Hir, source_length: usize) -> Result<NFA, String> {
    let limit = MAX_NFA_BYTES.max(source_length * NFA_BYTES_PER_SOURCE_BYTE);
    let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None).nfa_size_limit(Some(limit));
    thompson::Compiler::new().configure(config).build_from_hir(hir).map_err(|_| TOO_LARGE.into())
}

impl Searcher {
    pub fn new(nfa: NFA, hir: &Hir) -> Self {
        let mut columns = [0; 256];
        let look = |byte: u8| (nfa.byte_classes().get(byte), ByteKind::of(byte));
        for byte in 1..=u8::MAX {
            columns[usize::from(byte)] = columns[usize::from(byte - 1)] + u8::from(look(byte) != look(byte - 1));
        }
        let mut prefilter = None;
        if !nfa.is_always_start_anchored() {
            prefilter = Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, hir).filter(Prefilter::is_fast);
        }
        Self {
            prefilter,
            columns,
            row_length: usize::from(columns[255]) + 2,
            states: Vec::new(),
            rows: HashMap::default(),
            start_rows: [UNKNOWN; 7],
            transitions: Vec::new(),
            dfa_bytes: 0,
            visited: vec![0; nfa.states().len()],
            round: 0,
            nfa,
        }
    }

    /// The memory that it takes before any search.
    pub fn compiled_bytes(&self) -> usize {
        let prefilter = self.prefilter.as_ref().map_or(0, Prefilter::memory_usage);
        size_of::<Self>() + self.nfa.memory_usage() + size_of_val(&*self.visited) + prefilter
    }

    /// The memory that searches have added.
    pub fn dfa_bytes(&self) -> usize {
        self.dfa_bytes
    }

    /// Whether the pattern matches anywhere in `text`. `evaluation` is not 0, and differs for each budget.
    pub fn is_match(&mut self, text: &str, evaluation: u64, budget: &mut Budget) -> Result<bool, String> {
        let text = text.as_bytes();
        budget.pay(text.len() / BYTES_PER_STEP)?;
        let mut start = 0;
        if let Some(prefilter) = &self.prefilter {
            let Some(candidate) = prefilter.find(text, Span::from(0..text.len())) else { return Ok(false) };
            start = candidate.start;
        }
        let mut row = self.start_row(text, start);
        for at in start..=text.len() {
            let column = text.get(at).map_or(self.row_length - 1, |byte| self.columns[usize::from(*byte)].into());
            let place = row as usize + column;
            let transition = self.transitions[place];
            row = if transition.paid_by == evaluation {
                transition.next
            } else {
                self.pay_for(place, text, at, evaluation, budget)?
            };
            if row >= NO_MATCH {
                break;
            }
        }
        Ok(row == MATCH)
    }

    fn start_row(&mut self, text: &[u8], start: usize) -> u32 {
        let previous = if start == 0 { ByteKind::Start } else { self.kind(text[start - 1]) };
        if self.start_rows[previous as usize] == UNKNOWN {
            self.start_rows[previous as usize] = self.row_of(State { threads: Arc::default(), previous });
        }
        self.start_rows[previous as usize]
    }

    /// A pattern with no assertions needs fewer states, because the byte before does not matter to it.
    fn kind(&self, byte: u8) -> ByteKind {
        if self.nfa.look_set_any().is_empty() { ByteKind::OtherAscii } else { ByteKind::of(byte) }
    }

    /// Pays for the transition at `place`, builds it if it is new, and gives where it leads.
    fn pay_for(
        &mut self,
        place: usize,
        text: &[u8],
        at: usize,
        evaluation: u64,
        budget: &mut Budget,
    ) -> Result<u32, String> {
        let mut transition = self.transitions[place];
        if transition.next == UNKNOWN {
            let (next, visits) = self.follow(place / self.row_length, text, at);
            let steps = visits / VISITS_PER_STEP + (STATE_BYTES + self.row_bytes()) / (4 * BYTES_PER_STEP);
            transition = Transition { next, steps: steps as u32, paid_by: 0 };
        }
        // A word boundary in Rust's syntax depends on whole characters, and a state knows only one byte.
        let beside = &text[at.saturating_sub(1)..text.len().min(at + 1)];
        if !self.nfa.look_set_any().contains_word_unicode() || beside.is_ascii() {
            self.transitions[place] = Transition { paid_by: evaluation, ..transition };
        }
        budget.pay(transition.steps as usize)?;
        Ok(transition.next)
    }

    /// Where the byte at `at` leads from a state, and how many NFA states it took to find that out.
    fn follow(&mut self, state: usize, text: &[u8], at: usize) -> (u32, usize) {
        let byte = text.get(at).copied();
        let mut pending = self.states[state].threads.to_vec();
        if byte.is_none_or(|byte| ByteKind::of(byte) != ByteKind::Continuing) {
            pending.push(self.nfa.start_anchored());
        }
        self.round += 1;
        let mut threads = Vec::new();
        let mut visits = 0;
        while let Some(id) = pending.pop() {
            visits += 1;
            if std::mem::replace(&mut self.visited[id.as_usize()], self.round) == self.round {
                continue;
            }
            match (self.nfa.state(id), byte) {
                (NfaState::Match { .. }, _) => return (MATCH, visits),
                (NfaState::ByteRange { trans }, Some(byte)) if trans.matches_byte(byte) => threads.push(trans.next),
                (NfaState::Sparse(ranges), Some(byte)) => threads.extend(ranges.matches_byte(byte)),
                (NfaState::Dense(table), Some(byte)) => threads.extend(table.matches_byte(byte)),
                (NfaState::Look { look, next }, _) if self.nfa.look_matcher().matches(*look, text, at) => {
                    pending.push(*next);
                }
                (NfaState::Union { alternates }, _) => pending.extend(alternates),
                (NfaState::BinaryUnion { alt1, alt2 }, _) => pending.extend([alt1, alt2]),
                (NfaState::Capture { next, .. }, _) => pending.push(*next),
                _ => {}
            }
        }
        let Some(byte) = byte else { return (NO_MATCH, visits) };
        if threads.is_empty() && self.nfa.is_always_start_anchored() {
            return (NO_MATCH, visits);
        }
        threads.sort_unstable();
        threads.dedup();
        (self.row_of(State { threads: threads.into(), previous: self.kind(byte) }), visits)
    }

    /// Where a state's row starts. A new state gets one.
    fn row_of(&mut self, state: State) -> u32 {
        if let Some(row) = self.rows.get(&state) {
            return *row;
        }
        let row = self.transitions.len();
        self.transitions.resize(row + self.row_length, Transition { next: UNKNOWN, steps: 0, paid_by: 0 });
        self.dfa_bytes += STATE_BYTES + self.row_bytes() + size_of_val(&*state.threads);
        self.states.push(state.clone());
        self.rows.insert(state, row as u32);
        row as u32
    }

    fn row_bytes(&self) -> usize {
        self.row_length * size_of::<Transition>()
    }
}
