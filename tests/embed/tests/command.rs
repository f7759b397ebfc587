//! Runs the program. `minilm.tsv` has what ONNX Runtime gives for the same model.

use std::fs;
use std::process::{Command, Output};

const EXPECTED: &str = include_str!("minilm.tsv");

fn embed() -> Command {
    Command::new(env!("CARGO_BIN_EXE_embed"))
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Checks the first `count` texts on each GPU.
fn check_vectors(count: usize, options: &[&str]) {
    let devices = rocm_safe::hip::devices().unwrap();
    assert_ne!(devices.len(), 0);
    for device in devices {
        check_vectors_on(device.ordinal(), count, options);
    }
}

fn check_vectors_on(device: usize, count: usize, options: &[&str]) {
    let rows = EXPECTED.lines().skip(1).take(count);
    let rows: Vec<Vec<_>> = rows.map(|row| row.split('\t').collect()).collect();
    let texts = rows.iter().map(|row| row[0]);
    let output = embed()
        .arg(format!("--device={device}"))
        .arg("--vectors")
        .args(options)
        .args(texts)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed.lines().count(), count);
    let numbers =
        |text: &str| -> Vec<f32> { text.split(' ').map(|n| n.parse().unwrap()).collect() };
    for (line, row) in printed.lines().zip(rows) {
        let (text, vector) = line.split_once('\t').unwrap();
        assert_eq!((text, numbers(vector).len()), (row[0], 384));
        for (found, expected) in numbers(vector).into_iter().zip(numbers(row[2])) {
            assert!(
                (found - expected).abs() < 1e-4,
                "{text} on GPU {device}: {found} for {expected}"
            );
        }
    }
}

#[test]
fn a_vector_is_that_of_onnx_runtime() {
    check_vectors(1, &[]);
}

#[test]
fn so_is_one_through_hsas_queue() {
    check_vectors(1, &["--direct"]);
}

#[test]
#[ignore = "needs rocBLAS: cargo sim --rocm experimental --with rocblas"]
fn so_is_one_through_rocblas() {
    check_vectors(1, &["--blas"]);
}

#[test]
#[ignore = "slow on the simulator"]
fn all_vectors_are_those_of_onnx_runtime() {
    check_vectors(3, &[]);
    check_vectors(3, &["--direct"]);
}

/// A tokenizer of one word, so that these tests download nothing.
const TOKENIZER: &str = r###"{"version": "1.0", "added_tokens": [],
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"type": "WordPiece", "unk_token": "word", "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100, "vocab": {"word": 0}}}"###;

#[test]
fn a_refusal_names_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let refused = |text: &str, cause: &str| {
        let mut command = embed();
        let output = command
            .arg("--model")
            .arg(folder.path())
            .arg(text)
            .output()
            .unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(stderr(&output).contains(cause), "{}", stderr(&output));
    };
    refused("word", "tokenizer.json is missing");
    write("tokenizer.json", b"{");
    refused("word", "tokenizer.json; if it is damaged");
    write("tokenizer.json", TOKENIZER.as_bytes());
    refused(&"word ".repeat(257), "257 tokens, and the limit is 256");
    refused("word", "model.safetensors is missing");
    write("model.safetensors", b"\xff\0\0\0\0\0\0\0{");
    refused("word", "model.safetensors; if it is damaged");
    write("model.safetensors", b"\x02\0\0\0\0\0\0\0{}");
    refused("word", "position_embeddings.weight");
}
