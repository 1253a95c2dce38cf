//! The flags of `launch`.

use std::ffi::OsString;

#[derive(clap::Args)]
#[cfg_attr(not(unix), allow(dead_code))]
pub struct Args {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) ranks: u32,
    /// Seconds that ranks have to stop before they are killed [default: 5 after a rank fails, 30
    /// after a signal]
    #[arg(long, value_name = "SECONDS")]
    pub(super) grace: Option<u32>,
    /// The program that each rank runs, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
    /// Be the process that kills the ranks if the launcher is killed
    #[arg(long, hide = true)]
    pub(super) guard: bool,
}
