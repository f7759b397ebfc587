//! The model's forward pass.

use anyhow::{Result, ensure};

use crate::backend::Backend;
use crate::generated::{TILE, WIDTH};
use crate::kernels::Kernels;
use crate::weights::{INNER_WIDTH, Weights};

/// The embedding of one text's tokens. Its length is 1.
pub fn embed<B: Backend>(
    kernels: &Kernels<B>,
    weights: &Weights<B>,
    ids: &[u32],
) -> Result<Vec<f32>> {
    // Rows past the last token only fill a tile: attention and pooling leave them out.
    let rows = ids.len().next_multiple_of(TILE);
    let matrix = |width: usize| kernels.backend.zeroed(rows * width);
    let (mut x, mut attended, mut change) = (matrix(WIDTH)?, matrix(WIDTH)?, matrix(WIDTH)?);
    let mut projections = [matrix(WIDTH)?, matrix(WIDTH)?, matrix(WIDTH)?];
    let mut inner = matrix(INNER_WIDTH)?;

    kernels.look_up(ids, &weights.words, &mut x)?;
    kernels.add_and_normalise(&mut x, &weights.positions, &weights.norm)?;
    for layer in &weights.layers {
        for (affine, projection) in layer.query_key_value.iter().zip(&mut projections) {
            kernels.linear(&x, affine, projection)?;
        }
        kernels.attend(&projections, &mut attended, ids.len())?;
        kernels.linear(&attended, &layer.mix, &mut change)?;
        kernels.add_and_normalise(&mut x, &change, &layer.mix_norm)?;

        kernels.linear(&x, &layer.widen, &mut inner)?;
        kernels.gelu(&mut inner)?;
        kernels.linear(&inner, &layer.narrow, &mut change)?;
        kernels.add_and_normalise(&mut x, &change, &layer.narrow_norm)?;
    }
    let vector = kernels.pool(&x, ids.len())?;
    let square_length: f32 = vector.iter().map(|number| number * number).sum();
    ensure!(
        (square_length - 1.0).abs() < 1e-3,
        "the numbers overflowed, so the model's weights are damaged"
    );
    Ok(vector)
}
