//! Sentence embeddings from all-MiniLM-L6-v2, through the safe API.

mod backend;
mod blas;
mod direct;
mod encoder;
mod generated;
mod hub;
mod kernels;
mod stream;
mod weights;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use rocm_safe::hip::Device;
use safetensors::SafeTensors;
use tokenizers::Tokenizer;

use crate::backend::Backend;
use crate::blas::WithBlas;
use crate::direct::OnQueue;
use crate::kernels::Kernels;
use crate::stream::OnStream;
use crate::weights::Weights;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// Where sentence-transformers cuts a text off for this model.
const MAX_TOKENS: usize = 256;

/// Prints how alike texts are: a row for each text, with its cosine similarity to each.
#[derive(Parser)]
struct Arguments {
    /// At most 256 tokens each, which is about 200 words
    #[arg(required = true)]
    texts: Vec<String>,
    /// Print each text, a tab, and its 384 numbers instead
    #[arg(long)]
    vectors: bool,
    /// A folder with model.safetensors and tokenizer.json [default: fetch from Hugging Face]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// The GPU's number
    #[arg(long, default_value_t = 0)]
    device: usize,
    /// Dispatch the kernels straight to an HSA queue, and not through HIP
    #[arg(long)]
    direct: bool,
    /// Multiply with rocBLAS, and not with our own kernel
    #[arg(long, conflicts_with = "direct")]
    blas: bool,
}

/// One of the model's files. The hub's are downloaded once, with a progress bar.
fn model_file(folder: Option<&Path>, name: &str) -> Result<PathBuf> {
    if let Some(folder) = folder {
        let path = folder.join(name);
        ensure!(path.is_file(), "the model's {} is missing", path.display());
        return Ok(path);
    }
    hub::fetch(MODEL, name).with_context(|| {
        format!("cannot fetch {name} of the model {MODEL}; give a folder with --model")
    })
}

fn damaged(path: &Path) -> String {
    format!(
        "cannot use the model's {}; if it is damaged, delete it and fetch it again",
        path.display()
    )
}

/// The file's own settings would pad every text, and cut a long one off in silence.
fn read_tokenizer(path: &Path) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_file(path)?;
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

fn tokenize(tokenizer: &Tokenizer, number: usize, text: &str) -> Result<Vec<u32>> {
    let encoding = tokenizer
        .encode(text, true)
        .map_err(|error| anyhow!(error))?;
    let ids = encoding.get_ids().to_vec();
    ensure!(
        ids.len() <= MAX_TOKENS,
        "text {number} is too long: it has {} tokens, and the limit is {MAX_TOKENS}",
        ids.len()
    );
    Ok(ids)
}

fn print(arguments: &Arguments, vectors: &[Vec<f32>]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for (text, vector) in arguments.texts.iter().zip(vectors) {
        // A tab or a line break would split the row. To the model they are spaces.
        let text = text.replace(char::is_control, " ");
        if arguments.vectors {
            let numbers: Vec<_> = vector.iter().map(|number| format!("{number:.7}")).collect();
            writeln!(out, "{text}\t{}", numbers.join(" "))?;
        } else {
            for other in vectors {
                let cosine: f32 = vector.iter().zip(other).map(|(a, b)| a * b).sum();
                write!(out, "{cosine:6.3} ")?;
            }
            writeln!(out, " {text}")?;
        }
    }
    Ok(())
}

/// `path` is the file of the tensors.
fn embed_all<B: Backend>(
    kernels: &Kernels<B>,
    tensors: &SafeTensors<'_>,
    path: &Path,
    texts: &[Vec<u32>],
) -> Result<Vec<Vec<f32>>> {
    let weights = Weights::upload(tensors, &kernels.backend).with_context(|| damaged(path))?;
    let mut vectors = Vec::new();
    for (number, ids) in (1..).zip(texts) {
        eprintln!("Text {number} of {}: {} tokens", texts.len(), ids.len());
        vectors.push(encoder::embed(kernels, &weights, ids)?);
    }
    Ok(vectors)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let folder = arguments.model.as_deref();

    let path = model_file(folder, "tokenizer.json")?;
    let tokenizer = read_tokenizer(&path).map_err(|error| anyhow!(error));
    let tokenizer = tokenizer.with_context(|| damaged(&path))?;
    let texts = (1..).zip(&arguments.texts);
    let texts = texts.map(|(number, text)| tokenize(&tokenizer, number, text));
    let texts = texts.collect::<Result<Vec<_>>>()?;

    let device = Device::new(arguments.device)?;
    let path = model_file(folder, "model.safetensors")?;
    let file = std::fs::read(&path).with_context(|| damaged(&path))?;
    let tensors = SafeTensors::deserialize(&file).with_context(|| damaged(&path))?;
    let vectors = if arguments.direct {
        let kernels = Kernels::new(OnQueue::new(device)?)?;
        embed_all(&kernels, &tensors, &path, &texts)?
    } else {
        let mut kernels = Kernels::new(OnStream::new(device)?)?;
        if arguments.blas {
            kernels.products = Some(Box::new(WithBlas::new(&kernels.backend)?));
        }
        embed_all(&kernels, &tensors, &path, &texts)?
    };
    match print(&arguments, &vectors) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
