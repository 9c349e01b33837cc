//! Times a training step of the Fashion-MNIST example's networks, with its upload of a batch. As in
//! cpp_steps, the figure is that of the fastest round. Arguments such as `conv` choose networks.

#[path = "fashion_mnist/networks.rs"]
mod networks;

use std::error::Error;
use std::rc::Rc;
use std::time::{Duration, Instant};

use coaster::IBackend;
use juice::solver::{Solver, SolverConfig};
use juice::util::{SolverOps, native_backend};
use networks::{BATCH, CLASSES, PIXELS, batch_of, solver_config};

const ROUNDS: u32 = 10;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);

/// Each step waits for its loss, so a round leaves no more work behind than it finds.
fn time<B: IBackend + SolverOps<f32> + 'static>(label: &str, backend: B, config: &SolverConfig) {
    let backend = Rc::new(backend);
    let mut solver = Solver::from_config(backend.clone(), backend, config);
    let pixels: Vec<_> = (0..BATCH * PIXELS).map(|i| (i as f32).sin()).collect();
    let labels: Vec<_> = (0..BATCH).map(|i| (i % CLASSES) as f32).collect();

    let batch = [batch_of(&pixels), batch_of(&labels)];
    let host = native_backend();

    let (mut fastest, mut rounds, mut steps) = (Duration::MAX, 0, 20);
    while rounds < ROUNDS {
        let start = Instant::now();
        for _ in 0..steps {
            // As in cpp_steps, the batch lies ready on the host. This has it uploaded anew.
            for tensor in &batch {
                tensor.write().unwrap().read_write(host.device()).unwrap();
            }
            solver.train_minibatch(batch[0].clone(), batch[1].clone());
        }
        let took = start.elapsed();
        if took < SHORTEST_ROUND {
            steps *= 2;
        } else {
            rounds += 1;
            fastest = fastest.min(took / steps);
        }
    }
    println!("{label}: {:.4} ms a step", fastest.as_secs_f64() * 1e3);
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut models: Vec<_> = std::env::args().skip(1).collect();
    if models.is_empty() {
        models = ["linear", "mlp", "conv"].map(String::from).into();
    }
    for model in models {
        let config = solver_config(&model)?;
        let backend = anydnn_juice::Backend::new(&config)?;
        time(&format!("juice_{model} on {:?}", backend.anydnn_device()), backend, &config);
        #[cfg(feature = "native")]
        if model != "conv" {
            // It has no gradients of convolutions.
            time(&format!("juice_{model} on Juice's native back end"), native_backend(), &config);
        }
    }
    Ok(())
}
