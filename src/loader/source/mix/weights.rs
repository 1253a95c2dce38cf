//! A mix's sources and weights, from its first run's start to this run's end.

use super::part::Part;
use crate::batch::{MixRecord, SourceRecord};
use crate::loader::source::stream::cannot_resume;
use crate::sampler::comb::{self, LINE};
use crate::{Error, Result};

/// From this position on, some sources have other weights.
pub(crate) type Change = (u64, Vec<(String, f64)>);

/// Goes on from `saved`, which is at `position`, with the parts and the schedule of this run.
pub(super) fn record(
    parts: &[Part],
    schedule: &[Change],
    lanes: u64,
    (saved, position): (Option<&MixRecord>, u64),
) -> Result<MixRecord> {
    let mut record = saved.cloned().unwrap_or(MixRecord { lanes, ..MixRecord::default() });
    check_saved(&record, position)?;
    if record.lanes != lanes {
        return Err(cannot_resume(format_args!(
            "the mix had {} lanes, and has {lanes}",
            record.lanes
        )));
    }
    record.given =
        parts.iter().map(|part| enter(&mut record.sources, &part.record)).collect::<Result<_>>()?;
    record.weights.retain(|(start, _)| *start < position);
    // A source that came later had no share.
    record.weights.iter_mut().for_each(|(_, ends)| ends.resize(record.sources.len(), LINE));

    let mut weights = vec![0.0; record.sources.len()];
    record.given.iter().zip(parts).for_each(|(&number, part)| weights[number] = part.weight);
    let mut schedule = Vec::from_iter(schedule);
    schedule.sort_by_key(|(start, _)| *start);
    let unchanged = Change::default();
    for (start, changes) in [&unchanged].into_iter().chain(schedule) {
        for (name, weight) in changes {
            let unknown =
                || Error::config(format!("`weights_from` names {name:?}, which is no source"));
            let given =
                parts.iter().position(|part| part.record.name == *name).ok_or_else(unknown)?;
            weights[record.given[given]] = *weight;
        }
        let named =
            |error: Error| error.context(format_args!("the mix's weights from sample {start} on"));
        let (ends, start) = (comb::ends(weights.clone()).map_err(named)?, position.max(*start));
        record.weights.pop_if(|(earlier, _)| *earlier == start);
        // Under the same weights the order goes on as if nothing had happened.
        if record.weights.last().is_none_or(|(_, earlier)| *earlier != ends) {
            record.weights.push((start, ends));
        }
    }
    Ok(record)
}

fn check_saved(MixRecord { sources, weights, .. }: &MixRecord, position: u64) -> Result<()> {
    let fits = |(_, ends): &(u64, Vec<u64>)| {
        ends.len() == sources.len() && ends.is_sorted() && ends.last() == Some(&LINE)
    };
    let starts_at_0 = weights.first().map_or(position, |(start, _)| *start) == 0;
    match starts_at_0 && weights.iter().all(fits) && weights.is_sorted_by(|a, b| a.0 < b.0) {
        true => Ok(()),
        false => Err(cannot_resume("its record of the mix is damaged")),
    }
}

/// The number of a source among all that the mix has ever had.
fn enter(known: &mut Vec<SourceRecord>, now: &SourceRecord) -> Result<usize> {
    let Some(number) = known.iter().position(|then| then.name == now.name) else {
        known.push(now.clone());
        return Ok(known.len() - 1);
    };
    let then = &known[number];
    let why = if then.data != now.data || then.digest.zip(now.digest).is_some_and(|(a, b)| a != b) {
        "has other data, or cuts it into other samples".to_owned()
    } else if then.order != now.order {
        format!("was read as {} and is now read as {}", then.order, now.order)
    } else {
        return Ok(number);
    };
    Err(cannot_resume(format_args!(
        "the source {:?} {why}; under a new name it would start afresh",
        now.name
    )))
}
