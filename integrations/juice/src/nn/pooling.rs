use std::cell::RefCell;

use anydnn::{Argument, Operation, Result, Tensor};
use coaster_nn::{NNOperationConfig, Pooling};

use super::{Seen, widened};
use crate::Backend;
use crate::backend::{Outcome, Shared, run, shape_of};

static MAX_POOL: Operation = Operation::named("max_pool");
static AVG_POOL: Operation = Operation::named("avg_pool");

const NO_DILATION: Argument = Argument::Ints(&[1]);
const PADDING_DOES_NOT_COUNT: Argument = Argument::Bool(false);

pub struct Config {
    window: Vec<i64>,
    stride: Vec<i64>,
    padding: Vec<i64>,
    /// The latest input, and where its maxima lie.
    maxima: RefCell<Option<(Seen, Tensor)>>,
}

impl NNOperationConfig<f32> for Config {}

impl Config {
    fn arguments<'a>(&'a self, x: &'a Tensor, last: Argument<'a>) -> [Argument<'a>; 6] {
        let [window, stride, padding] =
            [&self.window, &self.stride, &self.padding].map(|list| Argument::Ints(list));
        [x.into(), window, stride, padding, false.into(), last]
    }

    fn maxima_of(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let outputs = MAX_POOL.outputs(&self.arguments(x, NO_DILATION))?;
        Ok(outputs.map(|output| output.expect("max_pool gives values and indices")))
    }
}

impl Pooling<f32> for Backend {
    fn new_pooling_config(
        &self,
        window: &[i32],
        stride: &[i32],
        padding: &[i32],
    ) -> Outcome<Config> {
        let [window, stride, padding] = [window, stride, padding].map(widened);
        Ok(Config { window, stride, padding, maxima: RefCell::new(None) })
    }

    fn pooling_max(&self, x: &Shared, y: &mut Shared, config: &Config) -> Outcome {
        run("pooling_max", || {
            let input = self.read(x)?;
            let [values, indices] = config.maxima_of(&input.reshape(&shape_of(x))?)?;
            config.maxima.replace(Some((Seen::new(&input), indices)));
            self.write(y, values)
        })
    }

    fn pooling_max_grad(
        &self,
        _: &Shared,
        dy: &Shared,
        x: &Shared,
        dx: &mut Shared,
        config: &Config,
    ) -> Outcome {
        run("pooling_max_grad", || {
            let input = self.read(x)?;
            let x = input.reshape(&shape_of(x))?;
            let indices = match &*config.maxima.borrow() {
                Some((seen, indices)) if seen.is(&input) => indices.clone(),
                _ => config.maxima_of(&x)?[1].clone(),
            };
            let dy = self.read_as(dy, &indices.shape())?;
            let arguments = config.arguments(&x, NO_DILATION);
            self.write(dx, MAX_POOL.gradient(0, &arguments, &[None, Some(&indices)], &dy)?)
        })
    }

    fn pooling_avg(&self, x: &Shared, y: &mut Shared, config: &Config) -> Outcome {
        run("pooling_avg", || {
            let x = self.read_as(x, &shape_of(x))?;
            self.write(y, AVG_POOL.call(&config.arguments(&x, PADDING_DOES_NOT_COUNT))?)
        })
    }

    fn pooling_avg_grad(
        &self,
        _: &Shared,
        dy: &Shared,
        x: &Shared,
        dx: &mut Shared,
        config: &Config,
    ) -> Outcome {
        run("pooling_avg_grad", || {
            let x = self.read_as(x, &shape_of(x))?;
            let arguments = config.arguments(&x, PADDING_DOES_NOT_COUNT);
            let shape = AVG_POOL.call(&arguments)?.shape(); // dropped unread, so it never runs
            self.write(dx, AVG_POOL.gradient(0, &arguments, &[], &*self.read_as(dy, &shape)?)?)
        })
    }
}
