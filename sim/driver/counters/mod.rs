//! Hardware performance counters, which count what the interpreter has executed.
//!
//! | Part | Job |
//! |---|---|
//! | `pm4` | Runs the commands with which AMD's aqlprofile library programs and reads the counters |
//! | `registers` | Holds what those commands have set, and answers their reads |
//! | `blocks` | Says where each hardware block's registers are, and how many instances it has |
//! | `events` | Says which instructions each counter counts |

mod blocks;
pub mod events;
pub mod pm4;
mod registers;
