//! A rank in a process of its own, which does what a test writes to its stdin.

#![allow(unsafe_code, reason = "ranks fork and change their user")]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use batchline::list::{Codec, ListWriter, SerializedList};
use batchline::node::Node;
use batchline::{BoxError, Bytes, Error};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

use crate::fork::{assert_forked, in_a_child};
use crate::soak::Trainer;
use crate::suite::{self, block_on, pattern};

/// Starts each line meant for the test, among those of the test harness.
pub const MARK: &str = "puppet: ";
const MIB: usize = 1 << 20;

#[test]
#[ignore = "the other tests run this as a child process"]
fn rank() {
    if std::env::var_os("BATCHLINE_PUPPET").is_none() {
        return;
    }
    let mut puppet = Puppet::default();
    for line in std::io::stdin().lines() {
        println!("\n{MARK}started");
        match puppet.obey(&line.unwrap()) {
            Ok(reply) => println!("{MARK}ok {reply}"),
            Err(error) => println!("{MARK}error {error:?}"),
        }
    }
}

#[derive(Default)]
struct Puppet {
    nodes: Vec<Node>,
    list: Option<SerializedList<Bytes>>,
    trainer: Option<Trainer>,
    sockets: Vec<std::os::fd::OwnedFd>,
}

impl Puppet {
    fn obey(&mut self, line: &str) -> Result<String, BoxError> {
        let words: Vec<_> = line.split(' ').collect();
        let number = |index: usize| words[index].parse::<u32>().unwrap();
        let millis = |index| Duration::from_millis(number(index).into());
        let node = || self.nodes.last().unwrap();
        match words[..] {
            ["join"] => self.nodes.push(block_on(Node::from_env())?),
            ["join", "within", _] => {
                self.nodes.push(Node::builder().join_timeout(millis(2)).blocking_join()?);
            }
            ["join", "timeout", _] => {
                self.nodes.push(Node::builder().timeout(millis(2)).blocking_join()?);
            }
            ["join", "build", "timeout", _] => {
                self.nodes.push(Node::builder().build_timeout(millis(3)).blocking_join()?);
            }
            ["drop"] => self.nodes.clear(),
            ["exit"] => std::process::exit(0),
            ["suite"] => suite::run(node()),
            ["barrier"] => node().blocking_barrier()?,
            ["barrier", "async"] => block_on(node().barrier())?,
            ["barrier", "then", "exit"] => {
                node().blocking_barrier()?;
                std::process::exit(0);
            }
            ["barriers", _, file] => checked_barriers(node(), number(1), file)?,
            ["seed"] => return Ok(node().blocking_shared_seed()?.to_string()),
            ["broadcasts", _, _] => broadcasts(node(), number(1), number(2) as usize)?,
            ["gather", _] => {
                drop(node().blocking_all_gather_bytes(&pattern(number(1) as usize, 0))?)
            }
            ["share", "forever"] => drop(node().blocking_share(build_forever)?),
            ["share", "after", file] => {
                let file = std::path::PathBuf::from(file);
                node().blocking_share(move || {
                    while !file.exists() {
                        std::thread::sleep(Duration::from_millis(20));
                    }
                    Ok::<_, Error>([1])
                })?;
            }
            ["share", _] => {
                let mebibytes = number(1);
                self.list = Some(node().blocking_share(move || build(mebibytes))?);
            }
            ["train"] => {
                let mut trainer = self.trainer.take().map_or_else(|| Trainer::new(node()), Ok)?;
                trainer.round(node())?;
                self.trainer = Some(trainer);
            }
            ["read"] => {
                let list = self.list.as_ref().unwrap();
                for (salt, record) in (0..).zip(list.iter()) {
                    assert!(*record? == *pattern(MIB, salt));
                }
                return Ok(list.len().to_string());
            }
            ["heap"] => return Ok(crate::heap::in_use().to_string()),
            ["descriptors"] => return Ok(std::fs::read_dir("/proc/self/fd")?.count().to_string()),
            ["use", "up", "descriptors"] => {
                self.sockets.extend(std::iter::from_fn(|| socket().ok()));
            }
            ["fork"] => fork_a_child_that_lives_on(),
            ["fork", "and", "drop"] => in_a_child(|| self.nodes.clear()),
            ["fork", "and", "call"] => in_a_child(|| {
                assert_forked(node().blocking_barrier());
                assert_forked(block_on(node().barrier()));
                assert_forked(block_on(node().all_gather(&1)));
                assert_forked(node().blocking_share(build_forever));
                let own = Node::builder().threads(1).unwrap().remove(0);
                block_on(own.shared_seed()).unwrap();
            }),
            ["fork", "and", "await"] => {
                let mut pending = Box::pin(node().all_gather(&1));
                in_a_child(|| assert_forked(block_on(&mut pending)));
            }
            ["fork", "while", "joining"] => {
                let mut pending = Box::pin(Node::from_env());
                in_a_child(|| assert_forked(block_on(&mut pending)));
                self.nodes.push(block_on(pending)?);
            }
            ["values"] => drop(node().blocking_all_gather(&1)?),
            // SAFETY: it takes no pointer.
            ["become", _] => assert_eq!(unsafe { libc::setuid(number(1)) }, 0),
            ["hold", name] => {
                let socket = socket()?;
                net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
                net::listen(&socket, 8)?;
                self.sockets.push(socket);
            }
            ["call", name, first_byte] => {
                let socket = socket()?;
                net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
                let _ = net::send(&socket, &[first_byte.parse()?, 0], net::SendFlags::NOSIGNAL);
                let heard = rustix::io::read(&socket, &mut [0; 4096]).unwrap_or(0);
                return Ok(heard.to_string());
            }
            _ => panic!("unknown command: {line}"),
        }
        Ok(String::new())
    }
}

fn socket() -> rustix::io::Result<std::os::fd::OwnedFd> {
    net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None)
}

/// Each rank counts its arrivals in its own byte of a file, which the others read once released.
fn checked_barriers(node: &Node, rounds: u32, file: &str) -> Result<(), BoxError> {
    let file = File::options().read(true).write(true).open(file)?;
    let mut counts = vec![0; node.topology().local_size() as usize];
    for round in (1..=rounds).map(|round| round as u8) {
        file.write_all_at(&[round], node.topology().local_rank().into())?;
        node.blocking_barrier()?;
        file.read_exact_at(&mut counts, 0)?;
        if counts.iter().any(|count| count.wrapping_sub(round) > 1) {
            return Err(format!("let through round {round} with the counts at {counts:?}").into());
        }
    }
    Ok(())
}

/// From each rank by turns. The last thousand stay mapped.
fn broadcasts(node: &Node, count: u32, len: usize) -> Result<(), BoxError> {
    let mut kept = std::collections::VecDeque::new();
    for round in 0..count {
        let (root, bytes) = (round % node.topology().local_size(), pattern(len, round));
        let received = node.blocking_broadcast_bytes(root, Some(&bytes))?;
        assert!(*received == *bytes);
        kept.push_front(received);
        kept.truncate(1000);
    }
    Ok(())
}

fn build(mebibytes: u32) -> Result<SerializedList<Bytes>, Error> {
    let mut writer = ListWriter::in_memory(Codec::Raw)?;
    (0..mebibytes).try_for_each(|salt| writer.push_encoded(&pattern(MIB, salt)))?;
    writer.finish()
}

fn build_forever() -> Result<Vec<u8>, Error> {
    loop {
        std::thread::park();
    }
}

/// The child keeps a copy of every descriptor, until the test closes stdin.
fn fork_a_child_that_lives_on() {
    // SAFETY: the child makes only async-signal-safe calls, on a value of its own.
    unsafe {
        if libc::fork() == 0 {
            libc::poll(&mut libc::pollfd { fd: 0, events: 0, revents: 0 }, 1, -1);
            libc::_exit(0);
        }
    }
}
