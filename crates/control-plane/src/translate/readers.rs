//! Which work read which input.

use std::collections::{BTreeSet, HashMap};

use super::Unit;
use crate::objects::Input;

#[derive(Default)]
pub(super) struct Readers {
    pairs: BTreeSet<(Input, Unit)>,
    inputs: HashMap<Unit, Box<[Input]>>,
}

impl Readers {
    pub(super) fn of<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = &'a Unit> {
        let pairs = self.pairs.range((input.clone(), Unit::Settings)..);
        pairs.map_while(move |(other, unit)| (other == input).then_some(unit))
    }

    pub(super) fn set(&mut self, unit: &Unit, inputs: Vec<Input>) {
        if *self.inputs.get(unit).map_or(&[][..], |old| old) == *inputs {
            return;
        }
        for input in self.inputs.remove(unit).unwrap_or_default() {
            self.pairs.remove(&(input, unit.clone()));
        }
        if !inputs.is_empty() {
            let pairs = inputs.iter().map(|input| (input.clone(), unit.clone()));
            self.pairs.extend(pairs);
            self.inputs.insert(unit.clone(), inputs.into());
        }
    }
}
