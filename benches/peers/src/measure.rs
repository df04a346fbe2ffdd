//! Timing several workloads in turns, so that whatever disturbs the machine disturbs them all.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::heap;

const WARM_UP_BATCHES: usize = 2;

/// One piece of work. Only `step` is measured, and it panics unless the answer is an allow.
pub trait Workload {
    /// Makes the inputs for the next `steps` steps.
    fn prepare(&mut self, _steps: usize) {}

    fn step(&mut self);

    /// Clears away what the steps left.
    fn tidy(&mut self) {}
}

impl<F: FnMut()> Workload for F {
    fn step(&mut self) {
        self();
    }
}

pub struct Entry {
    pub name: &'static str,
    /// The steps in a batch: enough to hide the clock, and few enough that most batches go undisturbed.
    pub batch: usize,
    pub work: Box<dyn Workload>,
}

pub struct Timing {
    pub name: &'static str,
    pub median_ns: f64,
    /// Of single steps, so it includes one reading of the clock.
    pub p99_ns: f64,
    pub allocations: f64,
}

impl Entry {
    fn in_batch<T>(&mut self, measure: impl FnOnce(&mut dyn Workload, usize) -> T) -> T {
        self.work.prepare(self.batch);
        let result = measure(&mut *self.work, self.batch);
        self.work.tidy();
        result
    }

    pub fn run_batch(&mut self) {
        self.in_batch(steps);
    }

    fn time_batch(&mut self) -> f64 {
        self.in_batch(|work, count| nanoseconds(|| steps(work, count)) / count as f64)
    }

    fn time_each(&mut self, times: &mut Vec<f64>) {
        self.in_batch(|work, count| times.extend((0..count).map(|_| nanoseconds(|| work.step()))));
    }

    fn count_allocations(&mut self) -> f64 {
        self.in_batch(|work, count| heap::count(|| steps(work, count)).allocations as f64 / count as f64)
    }
}

/// Not inlined, so that callgrind can collect inside it alone.
#[inline(never)]
fn steps(work: &mut dyn Workload, count: usize) {
    (0..count).for_each(|_| work.step());
}

pub fn nanoseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_nanos() as f64
}

/// Calls `round` until `time` has passed, and at least once.
pub fn repeat_for(time: Duration, mut round: impl FnMut()) {
    let started = Instant::now();
    round();
    while started.elapsed() < time {
        round();
    }
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    *samples.select_nth_unstable_by(samples.len() * percent / 100, f64::total_cmp).1
}

pub fn interleave(entries: &mut [Entry], time: Duration) -> Vec<Timing> {
    let mut samples = vec![(Vec::new(), Vec::new()); entries.len()];
    let mut turns: Vec<_> = entries.iter_mut().zip(&mut samples).collect();
    repeat_for(time, || {
        // A workload gains from following one with the same code, so each round has an order of its own.
        let shuffle = RandomState::new();
        turns.sort_by_key(|(entry, _)| shuffle.hash_one(entry.name));
        for (entry, (batches, singles)) in &mut turns {
            // The others have had the caches since, which would cost the larger engines most.
            (0..WARM_UP_BATCHES).for_each(|_| entry.run_batch());
            batches.push(entry.time_batch());
            entry.time_each(singles);
        }
    });
    let timings = entries.iter_mut().zip(samples).map(|(entry, (mut batches, mut singles))| Timing {
        name: entry.name,
        median_ns: percentile(&mut batches, 50),
        p99_ns: percentile(&mut singles, 99),
        allocations: entry.count_allocations(),
    });
    timings.collect()
}
