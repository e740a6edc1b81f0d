//! Finds which of a server's requests are which of a client's, with no trust in their clocks.
//!
//! A kept-alive socket may carry one URL again and again, so a request can have many look-alikes.
//! Unless both sides saw just the same ones, each look-alike of a few chosen requests is a guess at
//! the clocks' difference. A guess is followed through the whole trace, and falls if it leaves
//! requests without their records. One is believed only if no other comes near it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Wall,
    correction::drift_over,
    sightings::{Clue, Sighting, Sightings},
};

/// How many requests, spread over the trace, are guessed from.
const SEEDS: usize = 8;
/// A guess that pairs fewer than this needs two requests that have no look-alike.
const CONVINCING: usize = 16;
/// A true guess misses only the rare request that a container turned away unseen.
const PAIRS_A_MISS: usize = 50;
/// How many requests may be looked at in all, since each guess at a steady rhythm is long-lived.
const EFFORT: usize = 100_000_000;
/// Less than it takes to end one recording and begin another, in nanoseconds.
const EDGE: i64 = 100_000_000;

pub enum Doubt {
    NothingShared,
    Ambiguous,
    /// Their look-alikes may be other requests, which came while the other host did not record.
    OneAfterTheOther,
}

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub attempt: &'a Sighting,
    pub record: &'a Sighting,
}

impl Pair<'_> {
    /// The least and the most that can be added to the server's time to give the client's.
    pub fn bounds(&self) -> (i64, i64) {
        let bound = |time: Wall| time.saturating_sub(self.record.start);
        (bound(self.attempt.start), bound(end_of(self.attempt)))
    }
}

fn end_of(attempt: &Sighting) -> Wall {
    attempt.answered.unwrap_or(attempt.start)
}

/// An attempt that the server should have seen, if it was watching then.
struct Question<'a, 'index> {
    attempt: &'a Sighting,
    clue: Clue,
    /// The records that look like it, in order.
    alike: &'index [&'a Sighting],
    server_process: u32,
    /// No other attempt has its clue.
    is_alone: bool,
    /// It was in flight together with a look-alike, so their order says nothing.
    is_crowded: bool,
}

#[derive(Default)]
struct Guess {
    /// Each as the index of a question, and of a record among its look-alikes.
    pairs: Vec<(usize, usize)>,
    misses: usize,
}

impl Guess {
    /// A guess of a like size defeats this one, unless they mostly agree. Otherwise this one gives
    /// up the pairs that a sound guess makes differently.
    fn against(mut self, others: &[Self]) -> Result<Self, Doubt> {
        let mut disputed = FxHashSet::default();
        for other in others {
            let differing = other.pairs.iter().filter(|it| self.pairs.binary_search(it).is_err());
            let is_alike_in_size = 2 * other.pairs.len() >= self.pairs.len();
            if is_alike_in_size && 2 * differing.clone().count() >= other.pairs.len() {
                return Err(Doubt::Ambiguous);
            } else if is_alike_in_size || other.misses <= self.misses {
                disputed.extend(differing.map(|pair| pair.0));
            }
        }
        self.pairs.retain(|pair| !disputed.contains(&pair.0));
        if self.pairs.is_empty() { Err(Doubt::Ambiguous) } else { Ok(self) }
    }
}

/// How far a walk has come through the records with one clue, counted in its own direction.
#[derive(Clone, Copy, Default)]
struct Cursor {
    next: usize,
    /// Every attempt so far had its record, so the next record is the next attempt's.
    is_in_step: bool,
}

struct Search<'a, 'index> {
    questions: Vec<Question<'a, 'index>>,
    server: &'a Sightings,
    effort_left: usize,
}

pub fn pair<'a>(client: &'a Sightings, server: &'a Sightings) -> Result<Vec<Pair<'a>>, Doubt> {
    let mut alike: FxHashMap<Clue, Vec<&Sighting>> = FxHashMap::default();
    for record in &server.records {
        for clue in [record.socket, record.trace].into_iter().filter(|&clue| clue != 0) {
            alike.entry(clue).or_default().push(record);
        }
    }
    let questions = questions(client, server, &alike);
    let mut search = Search { questions, server, effort_left: EFFORT };
    let Guess { pairs, .. } = search.best_guess()?;
    let resolve = |(question, record): (usize, usize)| {
        let Question { attempt, alike, .. } = search.questions[question];
        Pair { attempt, record: alike[record] }
    };
    let has_own_ids = pairs.iter().map(|pair| &search.questions[pair.0]).any(|question| {
        question.clue == question.attempt.trace && question.is_alone && question.alike.len() == 1
    });
    let pairs: Vec<Pair> = pairs.into_iter().map(resolve).collect();
    let is_sound = has_own_ids
        || pairs.iter().any(|pair| cannot_be_two(pair, client, server))
        || (pairs.len() >= CONVINCING && !is_rhythmic(&pairs));
    if is_sound { Ok(pairs) } else { Err(Doubt::OneAfterTheOther) }
}

/// If these were two requests and the clocks were right, one host would have seen both.
fn cannot_be_two(Pair { attempt, record }: &Pair, client: &Sightings, server: &Sightings) -> bool {
    // A request at the very edge of a recording may be missed, and no two clocks agree exactly.
    let saw = |host: &Sightings, process, from: Wall, to: Wall| {
        host.was_watching(process, from.saturating_sub(EDGE), to.saturating_add(EDGE))
    };
    let (low, high) = Pair { attempt, record }.bounds();
    (low <= EDGE && -EDGE <= high)
        || saw(server, record.process, attempt.start, end_of(attempt))
        || saw(client, attempt.process, record.start, record.start)
}

/// Whether each attempt would fit the next one's record as well, so that times prove nothing.
fn is_rhythmic(pairs: &[Pair]) -> bool {
    let narrow = |(known, held_at): ((i64, i64), Wall), next: &[Pair]| {
        let now = next[0].attempt.start;
        let (low, high) = widen(known, held_at, now);
        let own = Pair { attempt: next[0].attempt, record: next[1].record }.bounds();
        Some(((low.max(own.0), high.min(own.1)), now)).filter(|((low, high), _)| low <= high)
    };
    pairs.windows(2).try_fold(((i64::MIN, i64::MAX), 0), narrow).is_some()
}

fn questions<'a, 'index>(
    client: &'a Sightings,
    server: &Sightings,
    alike: &'index FxHashMap<Clue, Vec<&'a Sighting>>,
) -> Vec<Question<'a, 'index>> {
    let routes: FxHashMap<Clue, u32> =
        server.records.iter().map(|record| (record.route, record.process)).collect();
    let mut questions: Vec<Question> = Vec::new();
    // For each clue, the question that ended last.
    let mut latest: FxHashMap<Clue, usize> = FxHashMap::default();
    for attempt in &client.attempts {
        let known =
            [attempt.trace, attempt.socket].map(|clue| Some((clue, &alike.get(&clue)?[..])));
        let rarest = known.into_iter().flatten().min_by_key(|(_, alike)| alike.len());
        let (clue, alike) = rarest.unwrap_or((attempt.socket, &[]));
        let on_route = || routes.get(&attempt.route).copied().filter(|_| attempt.route != 0);
        let Some(server_process) = alike.first().map(|it| it.process).or_else(on_route) else {
            continue;
        };
        let mut question =
            Question { attempt, clue, alike, server_process, is_alone: true, is_crowded: false };
        let before = latest.get(&clue).map(|&index| &mut questions[index]);
        let mut ends_last = true;
        if let Some(before) = before {
            question.is_crowded = attempt.start < end_of(before.attempt);
            before.is_crowded |= question.is_crowded;
            (before.is_alone, question.is_alone) = (false, false);
            ends_last = end_of(before.attempt) <= end_of(attempt);
        }
        if ends_last {
            latest.insert(clue, questions.len());
        }
        questions.push(question);
    }
    questions
}

impl<'a> Search<'a, '_> {
    fn pair(&self, (question, record): (usize, usize)) -> Pair<'a> {
        let question = &self.questions[question];
        Pair { attempt: question.attempt, record: question.alike[record] }
    }

    fn best_guess(&mut self) -> Result<Guess, Doubt> {
        let shared = |&index: &usize| !self.questions[index].alike.is_empty();
        let mut usable: Vec<usize> = (0..self.questions.len()).filter(shared).collect();
        if usable.is_empty() {
            return Err(Doubt::NothingShared);
        }
        usable.retain(|&index| !self.questions[index].is_crowded);
        let tellingness = |&index: &usize| {
            let Question { attempt, alike, .. } = self.questions[index];
            (alike.len(), end_of(attempt).saturating_sub(attempt.start))
        };
        let stretches = usable.chunks(usable.len().div_ceil(SEEDS).max(1));
        let seeds: Vec<usize> =
            stretches.filter_map(|it| it.iter().copied().min_by_key(tellingness)).collect();

        let mut guesses: Vec<Guess> = Vec::new();
        for question in seeds {
            for record in 0..self.questions[question].alike.len() {
                let seed = (question, record);
                self.effort_left = self.effort_left.saturating_sub(guesses.len());
                if !guesses.iter().any(|guess| guess.pairs.binary_search(&seed).is_ok()) {
                    guesses.extend(self.follow(seed));
                }
                if self.effort_left == 0 {
                    return Err(Doubt::Ambiguous);
                }
            }
        }
        guesses.sort_by_key(|guess| (guess.pairs.len(), std::cmp::Reverse(guess.misses)));
        if let Some(best) = self.in_order() {
            // It leaves nothing out, so it yields only to a guess that has no miss either.
            guesses.retain(|guess| guess.misses == 0);
            return best.against(&guesses);
        }
        let is_convincing = |best: &Guess| {
            best.misses <= best.pairs.len() / PAIRS_A_MISS
                && (best.pairs.len() >= CONVINCING || self.unique_pairs(best) >= 2)
        };
        guesses.pop().filter(is_convincing).ok_or(Doubt::Ambiguous)?.against(&guesses)
    }

    /// How many of its pairs have a clue that neither side saw a second time.
    fn unique_pairs(&self, guess: &Guess) -> usize {
        let questions = guess.pairs.iter().map(|pair| &self.questions[pair.0]);
        questions.filter(|it| it.alike.len() == 1 && it.is_alone).count()
    }

    /// If both sides saw each clue equally often, and the times allow it, the order pairs them.
    fn in_order(&self) -> Option<Guess> {
        let mut seen: FxHashMap<Clue, (usize, usize)> = FxHashMap::default();
        let (mut guess, mut known) = (Guess::default(), None);
        for (index, question) in self.questions.iter().enumerate() {
            let (count, _) = seen.entry(question.clue).or_insert((0, question.alike.len()));
            let found = (index, std::mem::replace(count, *count + 1));
            question.alike.get(found.1)?;
            if !question.is_crowded {
                let (now, own) = (question.attempt.start, self.pair(found).bounds());
                let (low, high) =
                    known.map_or(own, |(bounds, held_at)| widen(bounds, held_at, now));
                let narrowed = (low.max(own.0), high.min(own.1));
                known = Some((Some(narrowed).filter(|(low, high)| low <= high)?, now));
                guess.pairs.push(found);
            }
        }
        let is_even = seen.values().all(|(attempts, records)| attempts == records);
        (is_even && !guess.pairs.is_empty()).then_some(guess)
    }

    /// `None` if the guess falls.
    fn follow(&mut self, seed: (usize, usize)) -> Option<Guess> {
        let mut guess = Guess { pairs: vec![seed], misses: 0 };
        self.walk(&mut guess, seed, (0..seed.0).rev(), true)?;
        guess.pairs.reverse();
        self.walk(&mut guess, seed, seed.0 + 1..self.questions.len(), false)?;
        Some(guess)
    }

    fn walk(
        &mut self,
        guess: &mut Guess,
        seed: (usize, usize),
        order: impl Iterator<Item = usize>,
        is_backwards: bool,
    ) -> Option<()> {
        let turned = |at: usize, count: usize| if is_backwards { count - 1 - at } else { at };
        let Question { attempt, clue, alike, .. } = self.questions[seed.0];
        let cursor = Cursor { next: turned(seed.1, alike.len()) + 1, is_in_step: true };
        let mut cursors = FxHashMap::from_iter([(clue, cursor)]);
        let (mut known, mut known_at) = (self.pair(seed).bounds(), attempt.start);

        for index in order {
            self.effort_left = self.effort_left.checked_sub(1)?;
            let question = &self.questions[index];
            let Question { attempt, alike, .. } = *question;
            let (low, high) = widen(known, known_at, attempt.start);
            let (from, to) =
                (attempt.start.saturating_sub(high), end_of(attempt).saturating_sub(low));
            let (first, end) = (
                alike.partition_point(|record| record.start < from),
                alike.partition_point(|record| record.start <= to),
            );
            let (first, end) =
                if is_backwards { (alike.len() - end, alike.len() - first) } else { (first, end) };
            let cursor = cursors.entry(question.clue).or_default();
            let first = first.max(cursor.next);
            let is_next = std::mem::take(&mut cursor.is_in_step) && first == cursor.next;

            // If its own record may be missing, a neighbour's could pass for it.
            if question.is_crowded || !self.server.was_watching(question.server_process, from, to) {
                continue;
            } else if end <= first {
                guess.misses += 1;
                if guess.misses > 2 + guess.pairs.len() / 10 {
                    return None;
                }
            } else if end == first + 1 || is_next {
                *cursor = Cursor { next: first + 1, is_in_step: true };
                let found = (index, turned(first, alike.len()));
                let bounds = self.pair(found).bounds();
                (known, known_at) = ((low.max(bounds.0), high.min(bounds.1)), attempt.start);
                guess.pairs.push(found);
            }
        }
        Some(())
    }
}

/// What bounds that held at one time say of another.
fn widen((low, high): (i64, i64), held_at: Wall, now: Wall) -> (i64, i64) {
    let drift = drift_over(held_at, now);
    (low.saturating_sub(drift), high.saturating_add(drift))
}
