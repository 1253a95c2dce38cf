//! A stand-in for torch's `TCPStore` on loopback, as strict as the stricter of torch's two servers.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

const MAGIC: u32 = 0x3C85_F7CE;
const LARGEST_VALUE: u64 = 8 << 20;

#[derive(Default)]
pub struct State {
    pub values: BTreeMap<String, Vec<u8>>,
    /// The key that each waiting connection waits for.
    pub waiting: BTreeMap<usize, String>,
    pub requests: u64,
    pub value_bytes_sent: u64,
    /// Sent in place of the next round's log, length and all.
    pub forged_log: Option<Vec<u8>>,
    /// Requests are read and never answered.
    pub frozen: bool,
    connections: Vec<TcpStream>,
    pub closed: bool,
}

pub struct MockStore {
    pub address: SocketAddr,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl MockStore {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = Arc::clone(&store.shared);
        thread::spawn(move || {
            for (id, stream) in listener.incoming().map(Result::unwrap).enumerate() {
                stream.set_nodelay(true).unwrap();
                let mut state = shared.0.lock().unwrap();
                if state.closed {
                    return;
                }
                state.connections.push(stream.try_clone().unwrap());
                let shared = Arc::clone(&shared);
                thread::spawn(move || {
                    drop(serve(&stream, id, &shared));
                    drop(stream.shutdown(Shutdown::Both));
                });
            }
        });
        store
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    pub fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        drop(self.shared.1.wait_while(self.state(), |state| !condition(state)));
    }

    pub fn close(&self) {
        let mut state = self.shared.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !std::mem::replace(&mut state.closed, true) {
            state.connections.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
            self.shared.1.notify_all();
            drop(TcpStream::connect(self.address));
        }
    }
}

impl Drop for MockStore {
    fn drop(&mut self) {
        self.close();
    }
}

fn take<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn blob(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = u64::from_ne_bytes(take(input)?);
    if length > LARGEST_VALUE {
        return Err(io::Error::other("too large"));
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn serve(mut stream: &TcpStream, id: usize, shared: &(Mutex<State>, Condvar)) -> io::Result<()> {
    let input = &mut BufReader::new(stream);
    assert_eq!((take(input)?, take(input)?), ([0], MAGIC.to_ne_bytes()));
    loop {
        let [op] = take(input)?;
        if matches!(op, 5 | 6) {
            assert_eq!(take(input)?, 1u64.to_ne_bytes(), "only one key at a time is mocked");
        }
        let key = if op < 12 { String::from_utf8(blob(input)?).unwrap() } else { String::new() };
        let argument = match op {
            1 | 9 => blob(input)?,
            4 => take::<8>(input)?.to_vec(),
            13 => take::<4>(input)?.to_vec(),
            _ => Vec::new(),
        };
        let state = &mut *shared.0.lock().unwrap();
        if state.frozen {
            continue;
        }
        state.requests += 1;
        let reply = state.apply(id, op, key, argument)?;
        stream.write_all(&reply)?;
        state.waiting.retain(|&waiter, key| {
            let exists = state.values.contains_key(key);
            if exists {
                drop((&state.connections[waiter]).write_all(&[0]));
            }
            !exists
        });
        shared.1.notify_all();
    }
}

impl State {
    fn apply(&mut self, id: usize, op: u8, key: String, argument: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut reply = Vec::new();
        match op {
            1 => drop(self.values.insert(key, argument)),
            3 if key.ends_with("/log") && self.forged_log.is_some() => {
                reply = self.forged_log.clone().unwrap();
            }
            3 => {
                let value = self.values.get(&key).ok_or(io::ErrorKind::NotFound)?;
                self.value_bytes_sent += value.len() as u64;
                reply = [&(value.len() as u64).to_ne_bytes()[..], value].concat();
            }
            4 => {
                let text = self.values.entry(key).or_insert_with(|| b"0".to_vec());
                let before: i64 = str::from_utf8(text).unwrap().parse().unwrap();
                let total = before + i64::from_ne_bytes(argument.try_into().unwrap());
                *text = total.to_string().into_bytes();
                reply.extend(total.to_ne_bytes());
            }
            5 => reply.push(u8::from(!self.values.contains_key(&key))),
            6 => drop(self.waiting.insert(id, key)),
            8 => reply.extend(i64::from(self.values.remove(&key).is_some()).to_ne_bytes()),
            9 => self.values.entry(key).or_default().extend(argument),
            12 => {
                self.waiting.remove(&id);
                reply.push(1);
            }
            13 => reply = argument,
            _ => panic!("operation {op} is not mocked"),
        }
        Ok(reply)
    }
}
