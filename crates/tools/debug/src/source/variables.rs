//! What a name stands for, in one lane of one frame.

use anyhow::{Context, Result, bail};
use gimli::{AttributeValue, Operation};
use wavetank_device::Program;
use wavetank_ir::{LDS_APERTURE, SCRATCH_APERTURE};

use super::index::{Index, Variable};
use super::location::{Locator, address_in_a_space, numbered};
use super::types::{Kind, Member, Type};
use super::value::{Number, Value};
use crate::wave::{Frame, Home, OPTIMISED_AWAY, Place, Register, Space, View, registers};

/// Where expressions are evaluated.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub view: View<'a>,
    pub frame: &'a Frame<'a>,
    pub lane: usize,
}

impl<'a> Site<'a> {
    /// What every kernel has, whatever its language.
    pub const BUILTINS: [&'static str; 5] = ["threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"];

    pub(super) fn index(&self) -> &'a Index {
        self.view.code.index()
    }

    /// The parameters and variables in scope, without those that others hide.
    pub fn locals(&self) -> Vec<(String, Value)> {
        let mut all = Vec::from_iter(self.frame.scopes.iter().flat_map(|scope| &scope.variables));
        all.sort_by_key(|variable| variable.parameter.is_none());
        let is_seen = |it: &&Variable| self.local(&it.name).is_some_and(|seen| seen.entry == it.entry);
        all.into_iter().filter(is_seen).map(|it| (it.name.clone(), self.value_of(it))).collect()
    }

    /// The variables at file scope that have a place.
    pub fn globals(&self) -> Vec<(String, Value)> {
        let all = self.index().globals.iter().filter(|it| !Self::BUILTINS.contains(&&*it.name));
        all.map(|it| (it.name.clone(), self.value_of(it))).filter(|(_, it)| it.place.address().is_some()).collect()
    }

    fn local(&self, name: &str) -> Option<&'a Variable> {
        self.frame.scopes.iter().rev().find_map(|scope| scope.variables.iter().find(|it| it.name == name))
    }

    /// One of the function's own unit is preferred, since static ones may share a name.
    fn global(&self, name: &str) -> Option<&'a Variable> {
        let (index, name) = (self.index(), name.trim_start_matches("::"));
        let unit = self.frame.scopes.first().map(|scope| index.root(scope.entry));
        let fits =
            |it: &&Variable| it.name.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
        index.globals.iter().filter(fits).min_by_key(|it| (it.name != name, Some(index.root(it.entry)) != unit))
    }

    pub fn has_local(&self, name: &str) -> bool {
        self.local(name).is_some()
    }

    /// Whether the source has a variable of this name, which then hides a register's.
    pub fn declares(&self, name: &str) -> bool {
        self.local(name).or_else(|| self.global(name)).is_some()
    }

    pub fn look_up(&self, name: &str) -> Result<Value> {
        let of_this = || self.pointee(&self.value_of(self.local("this")?), 0).ok()?.member(name).ok();
        let found = self.local(name).map(|variable| self.value_of(variable)).or_else(of_this);
        let found = found.or_else(|| self.builtin(name)).or_else(|| Some(self.value_of(self.global(name)?)));
        if let Some(value) = found.or_else(|| self.enumerator(name)) {
            return Ok(value);
        } else if registers::is_named(name) {
            return self.register(name);
        }
        match self.frame.scopes.is_empty() {
            true => bail!("`{name}` is no register, and no variables are known here; build with -g"),
            false => bail!("`{name}` is no variable of `{}` at this point, nor a register", self.frame.name),
        }
    }

    pub(super) fn register(&self, name: &str) -> Result<Value> {
        let place = registers::place(self.view, name, self.lane)?;
        let ty = match place.size() {
            size @ (4 | 8) => Type::integer(size, false),
            size => Type::integer(4, false).array(size / 4),
        };
        let mut value = Value::new(ty, place);
        value.is_register = true;
        Ok(value)
    }

    fn builtin(&self, name: &str) -> Option<Value> {
        let (plan, id) = (self.view.running.planned(), self.view.wave.id);
        let coordinates = match name {
            "threadIdx" => plan.work_item(id.workgroup, id.wave, self.lane as u32),
            "blockIdx" => id.workgroup,
            "blockDim" => plan.grid.block_with(plan.grid.partial_axes(id.workgroup)),
            "gridDim" => plan.grid.workgroups,
            "warpSize" => return Some(Value::of(Type::integer(4, true), Number::Integer(self.view.wave.lanes() as _))),
            // No compiler describes `extern __shared__` arrays.
            "dynamicShared" => {
                let start = LDS_APERTURE + u64::from(self.view.kernel()?.descriptor.group_segment_size);
                return Some(Value::of(Type::void().pointer(), Number::Integer(start.into())));
            }
            _ => return None,
        };
        let member = |(name, bit_offset): (&str, u64)| Member {
            name: Some(name.into()),
            ty: Type::integer(4, false),
            bit_offset,
            width: None,
        };
        let ty = Type::new("dim3", 12, Kind::Record([("x", 0), ("y", 32), ("z", 64)].map(member).into()));
        Some(Value::at(ty, Home::Fixed(coordinates.map(u32::to_le_bytes).concat())))
    }

    fn enumerator(&self, name: &str) -> Option<Value> {
        let ty = self.index().type_at(*self.index().enumerators.get(name)?);
        let Kind::Enum { names, .. } = &ty.kind else { return None };
        let number = names.iter().find(|(known, _)| name.rsplit("::").next() == Some(known))?.1;
        Some(Value::of(ty, Number::Integer(number.into())))
    }

    fn value_of(&self, variable: &Variable) -> Value {
        let ty = self.index().type_of(variable.entry);
        let lost = |error: anyhow::Error| Place::whole(Home::Lost(error.to_string()), ty.size);
        let mut value = Value::new(ty.clone(), self.place_of(variable, &ty).unwrap_or_else(lost));
        if let Some(home) = value.place.is_lost().then(|| self.as_passed(variable, &ty)).flatten() {
            value = Value::at(ty, home);
            value.is_as_passed = true;
        }
        self.through_reference(value)
    }

    fn place_of(&self, variable: &Variable, ty: &Type) -> Result<Place> {
        let (index, offset) = (self.index(), self.frame.lookup_pc.wrapping_sub(self.view.code.base));
        if let Some((_, constant)) = index.attribute(variable.entry, gimli::DW_AT_const_value) {
            let number = index.number(variable.entry, gimli::DW_AT_const_value).map(|it| it.to_le_bytes().into());
            let bytes = if let AttributeValue::Block(bytes) = constant { Some(bytes.to_vec()) } else { number };
            return Ok(Place::whole(Home::Fixed(bytes.context(OPTIMISED_AWAY)?), ty.size));
        }
        let Some((entry, location)) = index.attribute(variable.entry, gimli::DW_AT_location) else {
            return self.in_lds(variable, ty).context(OPTIMISED_AWAY);
        };
        let unit = index.unit(entry);
        if let Some(expression) = location.exprloc_value() {
            if address_in_a_space(unit, &expression).is_some_and(|address| !self.view.code.has_data_at(address)) {
                return self.in_lds(variable, ty).context("the compiler hasn't said where in LDS it is");
            }
            let place = Locator::place(*self, entry, ty, expression)?;
            let is_in_frame = matches!(place.address(), Some((Space::Scratch(_), _)));
            if is_in_frame && self.frame.real.and_then(|it| index.prologue_end(it)).is_some_and(|end| offset < end) {
                bail!("not set until the function's prologue has run");
            }
            return Ok(place);
        }
        let mut list = unit.attr_locations(location)?.context(OPTIMISED_AWAY)?;
        while let Some(stretch) = list.next()? {
            // A caller's place that ends with the call may have been overwritten already.
            if stretch.range.begin <= offset && self.frame.pc.wrapping_sub(self.view.code.base) < stretch.range.end {
                return Locator::place(*self, entry, ty, stretch.data);
            }
        }
        bail!(OPTIMISED_AWAY)
    }

    fn in_lds(&self, variable: &Variable, ty: &Type) -> Option<Place> {
        let arrays = self.view.code.object.as_ref()?.arrays(self.view.kernel()?);
        let name = variable.name.rsplit("::").next()?;
        let fitting = arrays.shared.iter().filter(|it| it.name == name && it.bytes.end - it.bytes.start == ty.size);
        let [array] = Vec::from_iter(fitting)[..] else { return None };
        variable.parameter.is_none().then(|| Place::whole(Home::Memory(Space::Lds, array.bytes.start), ty.size))
    }

    /// Optimised kernels load their arguments when they need them, and say nothing of that.
    fn as_passed(&self, variable: &Variable, ty: &Type) -> Option<Home> {
        let Program::Descriptor(call) = self.view.running.dispatch.program else { return None };
        let argument =
            self.view.kernel().filter(|_| self.frame.is_kernel)?.explicit_arguments().nth(variable.parameter?)?;
        (u64::from(argument.size) == ty.size)
            .then(|| Home::Memory(Space::Global, call.kernarg + u64::from(argument.offset)))
    }

    pub(super) fn word(&self, register: Register) -> Result<u32> {
        self.frame.word(self.view, register, self.lane)
    }

    /// The register that the function's frame is counted from. A kernel that calls nothing has none.
    fn base_register(&self) -> Option<Register> {
        let (entry, base) = self.index().attribute(self.frame.real?.entry, gimli::DW_AT_frame_base)?;
        match base.exprloc_value()?.operations(self.index().unit(entry).encoding()).next().ok()?? {
            Operation::Register { register } => numbered(register).ok(),
            _ => None,
        }
    }

    pub(super) fn has_stack_in(&self, register: Register) -> bool {
        self.base_register() == Some(register)
    }

    pub(super) fn frame_base(&self) -> Result<u64> {
        self.base_register().map_or(Ok(SCRATCH_APERTURE), |register| self.stack_address(register))
    }

    pub(super) fn stack_address(&self, register: Register) -> Result<u64> {
        Ok(SCRATCH_APERTURE + u64::from(self.word(register)? / self.view.stack_scale()))
    }
}
