//! Lending a closure that borrows from one thread's stack to threads that outlive it.

use std::sync::{Arc, PoisonError, RwLock};

type Work<'a, Argument> = &'a (dyn Fn(&mut Argument) + Sync + 'a);

/// A closure that any thread may call until its lender takes it back.
pub(crate) struct Loan<Argument: 'static>(Arc<RwLock<Option<Work<'static, Argument>>>>);

impl<Argument> Loan<Argument> {
    /// Calls the closure, unless the loan is over.
    pub(crate) fn call(&self, argument: &mut Argument) {
        if let Ok(lent) = self.0.try_read()
            && let Some(work) = *lent
        {
            work(argument);
        }
    }
}

impl<Argument> Clone for Loan<Argument> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Runs `scope` with a loan of `work`, then waits for the calls that are under way.
pub(crate) fn lend<Argument: 'static, R>(
    work: Work<'_, Argument>,
    scope: impl FnOnce(Loan<Argument>) -> R,
) -> R {
    struct Recall<Argument: 'static>(Loan<Argument>);

    impl<Argument> Drop for Recall<Argument> {
        fn drop(&mut self) {
            *self.0.0.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }

    // SAFETY: only the lifetime changes. The reference is used only under the read lock, and
    // `Recall` removes it under the write lock before this function returns or unwinds.
    let work = unsafe { std::mem::transmute::<Work<'_, Argument>, Work<'static, Argument>>(work) };
    let recall = Recall(Loan(Arc::new(RwLock::new(Some(work)))));
    scope(recall.0.clone())
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    #[test]
    fn a_call_under_way_is_waited_for_and_a_late_one_does_nothing() {
        let (entered, sum) = (Barrier::new(2), AtomicU32::new(0));
        let work = |value: &mut u32| {
            entered.wait();
            (0..1000).for_each(|_| std::thread::yield_now());
            sum.fetch_add(*value, SeqCst);
        };
        let late = super::lend(&work, |loan| {
            let early = loan.clone();
            std::thread::spawn(move || early.call(&mut 1));
            entered.wait();
            loan
        });
        assert_eq!(sum.load(SeqCst), 1);
        late.call(&mut 10);
        assert_eq!(sum.load(SeqCst), 1);
    }
}
