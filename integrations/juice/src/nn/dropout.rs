use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anydnn::{Error, Result};
use coaster_nn::{Dropout, NNOperationConfig};

use crate::Backend;
use crate::backend::{Outcome, Shared, run, shape_of};

/// A mask is a function of its key, so the gradient needs only that.
#[derive(Clone, Copy, Default)]
pub struct Mask {
    pub probability: f64,
    pub key: i64,
}

pub struct Config {
    probability: f32,
    seed: u64,
    draws: Cell<u64>,
    latest: Cell<Mask>,
}

impl NNOperationConfig<f32> for Config {}

impl Config {
    pub(super) fn new(probability: f32, seed: u64) -> Result<Self> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(Error::invalid(format!("{probability} is not a dropout probability")));
        }
        Ok(Self { probability, seed, draws: Cell::new(0), latest: Cell::default() })
    }

    pub(super) fn next_mask(&self, training: bool) -> Mask {
        let mut mask = Mask::default();
        if training {
            let draw = self.draws.replace(self.draws.get() + 1);
            let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, draw));
            mask = Mask { probability: self.probability.into(), key: key as i64 };
        }
        self.latest.set(mask);
        mask
    }
}

impl Backend {
    fn apply_mask(&self, mask: Mask, x: &Shared, y: &mut Shared) -> Result<()> {
        self.write(y, self.read_as(x, &shape_of(x))?.dropout(mask.probability, mask.key)?)
    }
}

impl Dropout<f32> for Backend {
    fn new_dropout_config(&self, probability: f32, seed: u64) -> Outcome<Config> {
        run("dropout", || Config::new(probability, seed))
    }

    fn dropout(&self, x: &Shared, y: &mut Shared, config: &Config) -> Outcome {
        run("dropout", || self.apply_mask(config.next_mask(self.is_training()), x, y))
    }

    fn dropout_grad(
        &self,
        _: &Shared,
        dy: &Shared,
        _: &Shared,
        dx: &mut Shared,
        config: &Config,
    ) -> Outcome {
        run("dropout_grad", || self.apply_mask(config.latest.get(), dy, dx))
    }
}
