//! Times a training step of the Fashion-MNIST example's networks, with its upload of a batch.

#[path = "fashion_mnist/networks.rs"]
mod networks;

use std::rc::Rc;
use std::time::{Duration, Instant};

use coaster::IBackend;
use juice::solver::Solver;
use juice::util::SolverOps;
use networks::{BATCH, CLASSES, PIXELS, batch_of, solver_config};

const WARM_UP_STEPS: usize = 10;
const ROUND: Duration = Duration::from_secs(1);

/// The time that the main thread has run for, which other processes disturb less than the clock.
fn cpu_time() -> Duration {
    let statistics = std::fs::read_to_string("/proc/self/schedstat").unwrap();
    Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
}

fn time<B: IBackend + SolverOps<f32> + 'static>(label: &str, backend: B, model: &str) {
    let backend = Rc::new(backend);
    let mut solver = Solver::from_config(backend.clone(), backend, &solver_config(model).unwrap());
    let pixels: Vec<_> = (0..BATCH * PIXELS).map(|i| (i as f32).sin()).collect();
    let labels: Vec<_> = (0..BATCH).map(|i| (i % CLASSES) as f32).collect();
    let mut step = || solver.train_minibatch(batch_of(&pixels), batch_of(&labels));

    (0..WARM_UP_STEPS).for_each(|_| drop(step()));
    let (start, cpu_start, mut steps) = (Instant::now(), cpu_time(), 0);
    while start.elapsed() < ROUND {
        step();
        steps += 1;
    }
    let (clock, cpu) = (start.elapsed() / steps, (cpu_time() - cpu_start) / steps);
    println!("juice_{model} on {label}: {clock:.2?} a step, {cpu:.2?} of CPU time");
}

fn main() -> Result<(), anydnn_juice::Error> {
    for model in ["linear", "mlp", "conv"] {
        let backend = anydnn_juice::Backend::new()?;
        time(&format!("{:?}", backend.anydnn_device()), backend, model);
        #[cfg(feature = "native")]
        if model != "conv" {
            // It has no gradients of convolutions.
            time("Juice's native back end", juice::util::native_backend(), model);
        }
    }
    Ok(())
}
