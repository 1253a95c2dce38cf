//! The sampler actor's end of a lane: its rows, one by one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::block::Window;
use super::dealt::{Hand, Part};
use super::supply::{Supply, Whereabouts, Windows};
use crate::batch::Hint;
use crate::loader::source::crew::Crew;
use crate::{Error, ErrorKind, Result};

/// Hears of each window as it is entered, and whether its failures have yet to be counted.
pub(crate) type Entered<'a> = dyn FnMut(&Arc<Window>, bool) -> Result<()> + 'a;

pub(crate) struct Lane {
    /// Of the window that it is in, or of an earlier one.
    pub hint: Hint,
    /// Which of the hand's windows the present one is, once it is one.
    pub in_hand: Option<u32>,
    window: Option<Arc<Window>>,
    /// The next sample in the window, and its units that are taken.
    at: usize,
    into: u32,
    /// The units from the lane's start that the next window may lie within.
    resumes_at: u64,
    again: VecDeque<Arc<Window>>,
    windows: Windows,
    whereabouts: Arc<Whereabouts>,
    end: Option<Result<()>>,
}

impl Lane {
    pub(super) fn start(supply: Supply, crew: &Crew) -> Result<Self> {
        let (hint, resumes_at) = (supply.from, supply.taken);
        let (windows, whereabouts) = supply.start(crew)?;
        let (in_hand, window, again, end) = (None, None, VecDeque::new(), None);
        Ok(Self {
            hint,
            in_hand,
            window,
            at: 0,
            into: 0,
            resumes_at,
            again,
            windows,
            whereabouts,
            end,
        })
    }

    /// Goes back to `units` from the start. `windows` are those entered that end after that.
    pub fn rewind(&mut self, units: u64, mut windows: VecDeque<Arc<Window>>) {
        windows.append(&mut self.again);
        (self.window, self.resumes_at, self.again) = (None, units, windows);
    }

    /// Takes a row of up to `row_len` units, into `hand` if there is one. `false` if the lane is dry.
    #[inline]
    pub fn take_row(
        &mut self,
        row_len: u32,
        mut hand: Option<&mut Hand>,
        crew: &Crew,
        entered: &mut Entered<'_>,
    ) -> Result<bool> {
        let mut left = row_len;
        while left > 0 {
            let next = self.window.as_ref().and_then(|it| Some((it, *it.samples.get(self.at)?)));
            let Some((window, sample)) = next else {
                if self.enter_next(crew, entered)? { continue } else { break }
            };
            let units = self.into..sample.units.min(self.into.saturating_add(left));
            left -= units.len() as u32;
            (self.at, self.into) =
                if units.end == sample.units { (self.at + 1, 0) } else { (self.at, units.end) };
            if let Some(hand) = &mut hand {
                let window = *self.in_hand.get_or_insert_with(|| {
                    hand.windows.push(Arc::clone(window));
                    hand.windows.len() as u32 - 1
                });
                hand.parts.push(Part { window, sample, units });
            }
        }
        if let Some(hand) = hand.filter(|_| left < row_len) {
            hand.ends.push(hand.parts.len());
        }
        Ok(left < row_len)
    }

    fn enter_next(&mut self, crew: &Crew, entered: &mut Entered<'_>) -> Result<bool> {
        (self.window, self.in_hand) = (None, None);
        let Some(window) = self.receive(crew)? else { return Ok(false) };
        let mut passed = self.resumes_at.saturating_sub(window.before);
        entered(&window, passed == 0)?;
        let is_passed = |units: u32| passed.checked_sub(units.into()).map(|left| passed = left);
        self.at = window.samples.iter().map(|sample| sample.units).map_while(is_passed).count();
        self.into = passed as u32;
        self.hint = Hint { before: window.before, mark: window.mark, ..self.hint };
        self.window = Some(window);
        Ok(true)
    }

    fn receive(&mut self, crew: &Crew) -> Result<Option<Arc<Window>>> {
        if let Some(window) = self.again.pop_front() {
            return Ok(Some(window));
        } else if let Some(end) = &self.end {
            return end.clone().map(|()| None);
        }
        self.whereabouts.is_awaited.store(true, Relaxed);
        crew.activity.start_sample(self.whereabouts.index.load(Relaxed));
        let received = crew.wait(self.windows.recv());
        self.whereabouts.is_awaited.store(false, Relaxed);
        let died = || Err(Error::new(ErrorKind::Disconnected, "a lane's thread has died"));
        match received?.unwrap_or_else(died) {
            Ok(Some(window)) => Ok(Some(Arc::new(window))),
            end => self.end.insert(end.map(drop)).clone().map(|()| None),
        }
    }
}
