//! Waiting on this thread. Unlike an executor's `block_on`, this also works inside one.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

thread_local!(static WAKER: Waker = new_waker());

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    // Inside a tokio task, a used-up budget would otherwise keep it pending for ever.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    // A loop may run while its thread's values are being dropped.
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}
