//! A Coaster back end that trains [Juice](https://crates.io/crates/juice) networks on any GPU.
//!
//! ```
//! use std::rc::Rc;
//! use juice::layer::{Layer, LayerConfig};
//! use juice::layers::{LinearConfig, SequentialConfig};
//!
//! let backend = Rc::new(anydnn_juice::Backend::new()?); // the one line that changes
//!
//! let mut config = SequentialConfig::default();
//! config.add_input("data", &[32, 784]);
//! config.add_layer(LayerConfig::new("linear", LinearConfig { output_size: 10 }));
//! let network = Layer::from_config(backend, &LayerConfig::new("network", config));
//! # Ok::<(), anydnn_juice::Error>(())
//! ```

mod backend;
mod blas;
pub mod checkpoint;
mod config;
mod framework;
mod memory;
mod nn;

pub use anydnn::{self, Error};
pub use backend::Backend;
pub use config::check;
pub use framework::{Device, Framework, Hardware};
pub use memory::Memory;
