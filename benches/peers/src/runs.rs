//! Many runs at once: what an idle one costs, and whether two threads get in each other's way.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use runfence::Enforcer;

use crate::calls::AMPLE;
use crate::calls::fence::{self, Fence};
use crate::measure::{percentile, repeat_for};
use crate::{heap, host};

const IDLE_RUNS: usize = 1000;
const CALLS_PER_THREAD: usize = 5000;

/// The heap that a run keeps after one whole call, with its log drained.
pub fn idle_bytes() -> f64 {
    let enforcer = fence::enforcer(0, AMPLE);
    let idle = |n| {
        let mut fence = Fence::of(host::start(&enforcer, &format!("run_{n}")));
        fence.whole_call();
        fence.into_run()
    };
    let mut runs = Vec::new();
    heap::count(|| runs = (0..IDLE_RUNS).map(idle).collect()).kept_bytes as f64 / IDLE_RUNS as f64
}

/// Whole calls a second on two threads, over those on one.
pub struct Speedup {
    pub one_enforcer: f64,
    /// With nothing shared: the most that this machine gives.
    pub two_enforcers: f64,
}

pub fn two_threads(time: Duration) -> Speedup {
    let [first, second] = &[(); 2].map(|()| fence::enforcer(0, AMPLE));
    let (mut shared, mut apart) = (Vec::new(), Vec::new());
    repeat_for(time, || {
        let alone = throughput(&[first]);
        shared.push(throughput(&[first, first]) / alone);
        apart.push(throughput(&[first, second]) / alone);
    });
    Speedup { one_enforcer: percentile(&mut shared, 50), two_enforcers: percentile(&mut apart, 50) }
}

/// Gives each enforcer a thread with a run of its own. The time is from the first start to the last end.
fn throughput(enforcers: &[&Enforcer]) -> f64 {
    let ready = Barrier::new(enforcers.len());
    let work = |n: usize| {
        let mut fence = Fence::of(host::start(enforcers[n], &format!("run_{n}")));
        ready.wait();
        let started = Instant::now();
        (0..CALLS_PER_THREAD).for_each(|_| fence.whole_call());
        (started, Instant::now())
    };
    let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let threads: Vec<_> = (0..enforcers.len()).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    let time = *ends.iter().max().unwrap() - *starts.iter().min().unwrap();
    (enforcers.len() * CALLS_PER_THREAD) as f64 / time.as_secs_f64()
}
