use anydnn::{Operation, Result, Tensor};
use coaster_nn::{
    LogSoftmax, Relu, ReluPointwise, Sigmoid, SigmoidPointwise, Softmax, Tanh, TanhPointwise,
};

use crate::Backend;
use crate::backend::{Outcome, Shared, run};

impl Backend {
    /// All three activations find their gradient from their output.
    fn activation_gradient(&self, function: &Operation, y: &Shared, dy: &Shared) -> Result<Tensor> {
        let y = self.read(y)?;
        function.gradient(0, &[(&*y).into()], &[Some(&y)], &*self.read_as(dy, &y.shape())?)
    }
}

macro_rules! activation {
    ($plain:ident::{$forward:ident, $backward:ident},
     $in_place:ident::{$forward_in_place:ident, $backward_in_place:ident}) => {
        const _: () = {
            static FUNCTION: Operation = Operation::named(stringify!($forward));

            impl $plain<f32> for Backend {
                fn $forward(&self, x: &Shared, y: &mut Shared) -> Outcome {
                    run(stringify!($forward), || self.write(y, self.read(x)?.$forward()?))
                }

                fn $backward(
                    &self,
                    y: &Shared,
                    dy: &Shared,
                    _: &Shared,
                    dx: &mut Shared,
                ) -> Outcome {
                    run(stringify!($backward), || {
                        self.write(dx, self.activation_gradient(&FUNCTION, y, dy)?)
                    })
                }
            }

            impl $in_place<f32> for Backend {
                fn $forward_in_place(&self, x: &mut Shared) -> Outcome {
                    run(stringify!($forward_in_place), || self.write(x, self.read(x)?.$forward()?))
                }

                fn $backward_in_place(&self, y: &Shared, dy: &mut Shared) -> Outcome {
                    run(stringify!($backward_in_place), || {
                        self.write(dy, self.activation_gradient(&FUNCTION, y, dy)?)
                    })
                }
            }
        };
    };
}

activation!(Relu::{relu, relu_grad}, ReluPointwise::{relu_pointwise, relu_pointwise_grad});
activation!(Tanh::{tanh, tanh_grad}, TanhPointwise::{tanh_pointwise, tanh_pointwise_grad});
activation!(
    Sigmoid::{sigmoid, sigmoid_grad},
    SigmoidPointwise::{sigmoid_pointwise, sigmoid_pointwise_grad}
);

/// Softmax spans all the elements of a sample. Tensors of one or three dimensions are one sample.
fn samples(tensor: &Shared) -> [i64; 2] {
    let shape = tensor.desc();
    let (batch, sample) = shape.split_at(if matches!(shape.len(), 0 | 1 | 3) { 0 } else { 1 });
    [batch, sample].map(|sizes| sizes.iter().product::<usize>() as i64)
}

macro_rules! softmax {
    ($name:ident::{$forward:ident, $backward:ident}) => {
        impl $name<f32> for Backend {
            fn $forward(&self, x: &Shared, y: &mut Shared) -> Outcome {
                run(stringify!($forward), || {
                    self.write(y, self.read_as(x, &samples(x))?.$forward(1)?)
                })
            }

            fn $backward(&self, y: &Shared, dy: &Shared, dx: &mut Shared) -> Outcome {
                static FUNCTION: Operation = Operation::named(stringify!($forward));
                run(stringify!($backward), || {
                    let shape = samples(dx);
                    let (y, dy) = (self.read_as(y, &shape)?, self.memory(dy)?.kept_as(&shape)?);
                    self.write(
                        dx,
                        FUNCTION.gradient(0, &[(&*y).into(), 1.into()], &[Some(&y)], &dy)?,
                    )
                })
            }
        }
    };
}

softmax!(Softmax::{softmax, softmax_grad});
softmax!(LogSoftmax::{log_softmax, log_softmax_grad});
