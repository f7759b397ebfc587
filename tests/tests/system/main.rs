//! `rocm_safe::system`, and what needs more than one library.

mod doctor;
mod joining;
mod starting;
