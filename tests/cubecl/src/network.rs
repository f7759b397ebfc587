//! A network that tells whether a point is inside a circle. It is plain Burn, for any back end.

use std::path::Path;

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkFileRecorder, RecorderError};
use burn::tensor::activation::{softmax, tanh};
use burn::tensor::backend::AutodiffBackend;

const POINTS: usize = 32;
const HIDDEN: usize = 16;

type Recorder = NamedMpkFileRecorder<FullPrecisionSettings>;

#[derive(Module, Debug)]
pub struct Network<B: Backend> {
    hidden: Linear<B>,
    output: Linear<B>,
}

impl<B: Backend> Network<B> {
    pub fn new(device: &B::Device) -> Self {
        Self {
            hidden: LinearConfig::new(2, HIDDEN).init(device),
            output: LinearConfig::new(HIDDEN, 2).init(device),
        }
    }

    pub fn load(file: &Path, device: &B::Device) -> Result<Self, RecorderError> {
        Self::new(device).load_file(file, &Recorder::new(), device)
    }

    pub fn save(self, file: &Path) -> Result<(), RecorderError> {
        self.save_file(file, &Recorder::new())
    }

    fn forward(&self, points: Tensor<B, 2>) -> Tensor<B, 2> {
        self.output.forward(tanh(self.hidden.forward(points)))
    }

    /// For each point, the probabilities that it is outside and inside.
    pub fn classify(&self, device: &B::Device) -> Tensor<B, 2> {
        softmax(self.forward(spiral(device).0), 1)
    }
}

/// Points along a spiral, and for each whether it is within the circle.
fn spiral<B: Backend>(device: &B::Device) -> (Tensor<B, 2>, Tensor<B, 1, Int>) {
    let points: [[f32; 2]; POINTS] = std::array::from_fn(|index| {
        let (radius, angle) = (index as f32 / 16.0, index as f32 * 2.4);
        [radius * angle.cos(), radius * angle.sin()]
    });
    let is_inside = points.map(|[x, y]| i32::from(x.hypot(y) < 0.97));
    (
        Tensor::from_floats(points, device),
        Tensor::from_ints(is_inside, device),
    )
}

/// Returns the trained network, and the loss at each step.
pub fn train<B: AutodiffBackend>(
    mut network: Network<B>,
    steps: usize,
    device: &B::Device,
) -> (Network<B>, Vec<f32>) {
    let (points, classes) = spiral::<B>(device);
    let cross_entropy = CrossEntropyLossConfig::new().init(device);
    let (mut optimizer, mut losses) = (AdamConfig::new().init(), Vec::new());
    for _ in 0..steps {
        let loss = cross_entropy.forward(network.forward(points.clone()), classes.clone());
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        network = optimizer.step(0.05, network, gradients);
        losses.push(loss.into_scalar().elem());
    }
    (network, losses)
}
