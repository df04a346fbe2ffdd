//! Measures one case at each of its sizes, and judges how its cost grows.

use std::fmt;
use std::hint::black_box;
use std::time::Duration;

use cpu_time::ThreadTime;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// How much more a unit may cost at the next size. Over a tenfold step, quadratic work makes it 10, and leaving
/// the processor's caches or doubling a buffer makes it 2 or 3.
const TOLERANCE: f64 = 4.0;

/// A size is measured again, and its least time kept, until this much has gone on it.
const PATIENCE: Duration = Duration::from_millis(20);

/// One shape of input.
pub struct Case {
    pub name: &'static str,
    unit: &'static str,
    pub usual: usize,
    largest: usize,
    /// Makes an input of the given size, and calls [`measure`] on the library's part of the work.
    pub work: fn(usize) -> Cost,
}

impl Case {
    pub const fn bytes(name: &'static str, usual: usize, largest: usize, work: fn(usize) -> Cost) -> Self {
        Self { name, unit: "bytes", usual, largest, work }
    }

    pub const fn items(name: &'static str, usual: usize, largest: usize, work: fn(usize) -> Cost) -> Self {
        Self { name, unit: "items", usual, largest, work }
    }

    /// A tenth of the largest is there because fixed costs can hide growth from the small sizes.
    fn sizes(&self) -> Vec<usize> {
        assert!(self.usual * 10 <= self.largest, "{}", self.name);
        let tenth = Some(self.largest / 10).filter(|tenth| *tenth > self.usual * 10);
        [self.usual, self.usual * 10].into_iter().chain(tenth).chain([self.largest]).collect()
    }

    fn sample(&self, size: usize) -> Sample {
        let started = ThreadTime::now();
        let mut cost = (self.work)(size);
        while started.elapsed() < PATIENCE {
            cost = cost.least((self.work)(size));
        }
        Sample { size, cost }
    }
}

#[derive(Clone, Copy)]
pub struct Cost {
    cpu: Duration,
    /// The most bytes that were allocated at once, above those at the start.
    heap: usize,
}

impl Cost {
    fn least(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), heap: self.heap.min(other.heap) }
    }
}

pub fn measure<T>(work: impl FnOnce() -> T) -> Cost {
    HEAP.reset_peak_usage();
    let (before, started) = (HEAP.current_usage(), ThreadTime::now());
    drop(black_box(work()));
    Cost { cpu: started.elapsed(), heap: HEAP.peak_usage() - before }
}

#[derive(Clone, Copy)]
struct Sample {
    size: usize,
    cost: Cost,
}

impl Sample {
    /// The time and the heap for each unit, over those of a `smaller` sample.
    fn over(self, smaller: Self) -> [f64; 2] {
        let units = self.size as f64 / smaller.size as f64;
        // Less than a page of heap says nothing about growth.
        let [heap, smaller_heap] = [self, smaller].map(|sample| sample.cost.heap.max(4096) as f64);
        [self.cost.cpu.div_duration_f64(smaller.cost.cpu), heap / smaller_heap].map(|ratio| ratio / units)
    }

    fn outgrows(self, smaller: Self) -> bool {
        let tolerance = TOLERANCE.max((self.size as f64 / smaller.size as f64).sqrt());
        self.over(smaller).iter().any(|ratio| *ratio > tolerance)
    }
}

/// A case's samples, smallest first. They end at one that outgrows the one before, as the next could take hours.
pub struct Series<'a> {
    case: &'a Case,
    samples: Vec<Sample>,
}

impl<'a> Series<'a> {
    pub const HEADING: &'static str = "\
        Each pair is the CPU time and the peak heap for one byte or item, over the same at the smaller size.\n\n\
        | Case | Usual | Time | 10 × usual / usual | Largest / usual | Last step | Largest | Time | Peak heap |\n\
        |---|---|---|---|---|---|---|---|---|";

    pub fn of(case: &'a Case) -> Self {
        let mut series = Self { case, samples: Vec::new() };
        for size in case.sizes() {
            let mut sample = case.sample(size);
            if series.samples.last().is_some_and(|smaller| sample.outgrows(*smaller)) {
                // Other processes can slow one measurement, through the caches that they share.
                sample.cost = sample.cost.least(case.sample(size).cost);
            }
            series.samples.push(sample);
            if series.outgrows_its_input() {
                break;
            }
        }
        series
    }

    pub fn outgrows_its_input(&self) -> bool {
        self.samples.windows(2).any(|pair| pair[1].outgrows(pair[0]))
    }
}

impl fmt::Display for Series<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Case { name, unit, .. }, samples) = (self.case, &self.samples);
        let [usual, tenfold, before, last] =
            [0, 1, samples.len() - 2, samples.len() - 1].map(|index| samples[index]);
        write!(f, "| {name:<52} | {:>6} | {:>7.1?} |", usual.size, usual.cost.cpu)?;
        for [time, heap] in [tenfold.over(usual), last.over(usual), last.over(before)] {
            write!(f, " {time:.2}, {heap:.2} |")?;
        }
        let megabytes = last.cost.heap as f64 / 1e6;
        write!(f, " {:>10} {unit} | {:>7.1?} | {megabytes:>6.1} MB |", last.size, last.cost.cpu)?;
        f.write_str(if self.outgrows_its_input() { " GROWS TOO FAST" } else { "" })
    }
}
