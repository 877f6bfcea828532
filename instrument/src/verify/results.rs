//! The result that an op's operands and attributes call for.

use hlo_parser::{Instruction, OpClass, Shape};

use super::shapes::{Array, are_distinct, differs};
use super::{Facts, declared};
use crate::text::list;

/// `op` may lack operands or attributes that its signature requires.
pub(super) fn check(op: Instruction, facts: &Facts) -> Option<String> {
    let rule = match op.opcode() {
        "opt-barrier" => {
            return differs("result", facts.shapes.result(op), facts.shapes.operand(op.operands().next()?));
        }
        _ if op.class() == OpClass::Free => return None,
        "all-reduce" => return all_reduce(op, facts),
        "custom-call" => return declared::constraints(op, facts),
        "bitcast-convert" | "map" => return None,
        _ if op.class() == OpClass::Elementwise => return elementwise(op, facts),
        "broadcast" => broadcast,
        "reduce" | "reduce-window" => reduce,
        "transpose" => transpose,
        "copy" | "reverse" => keeps_shape,
        "reshape" => reshape,
        "iota" => iota,
        "slice" => slice,
        "pad" => pad,
        "concatenate" => concatenate,
        "dynamic-slice" => dynamic_slice,
        "dynamic-update-slice" => dynamic_update_slice,
        "gather" => gather,
        "scatter" => scatter,
        "sort" => sort,
        "dot" => dot,
        _ => return None,
    };
    let operands = op.operands().map(|it| facts.shapes.operand_array(it)).collect::<Option<Vec<_>>>()?;
    rule(&Site { op, facts }, &operands)
}

struct Site<'a, 'm> {
    op: Instruction<'m>,
    facts: &'a Facts<'a>,
}

impl Site<'_, '_> {
    fn result(&self) -> Option<Array<'_>> {
        self.facts.shapes.result_array(self.op)
    }

    fn gives(&self, element: &str, sizes: &[u64]) -> Option<String> {
        match self.facts.shapes.result(self.op)? {
            found @ Shape::Tuple(_) => {
                Some(format!("has the result {found:#} where {} is due", Array::new(element, sizes)))
            }
            _ => self.result()?.differs("result", element, sizes),
        }
    }

    /// One array with the element type of each of `like`. Several make a tuple.
    fn gives_each(&self, like: &[Array], sizes: &[u64]) -> Option<String> {
        if let [only] = like {
            return self.gives(only.element, sizes);
        }
        let (found, count) = (self.facts.shapes.result(self.op)?, like.len());
        let elements = if let Shape::Tuple(elements) = found { &elements[..] } else { &[] };
        require!(elements.len() == count, "has the result {found:#} where {count} arrays are due");
        elements.iter().zip(like).find_map(|(it, like)| Array::of(it)?.differs("result", like.element, sizes))
    }

    /// An attribute that is left out is empty.
    fn numbers(&self, key: &str) -> Option<Vec<u64>> {
        self.op.numbers(key).or_else(|| self.op.attribute(key).is_none().then(Vec::new))
    }

    fn misfit(&self, key: &str, array: &Array) -> String {
        format!("has {key}={}, which does not fit {array}", self.op.attribute(key).unwrap_or("{}"))
    }

    /// Whether `to_apply` takes a scalar of each of these types.
    fn applies<'e>(&self, elements: impl Iterator<Item = &'e Array<'e>> + Clone) -> Option<String> {
        let parameters = self.facts.parameters(self.op.callees().next()?);
        let (given, taken) = (elements.clone().count(), parameters.len());
        require!(given == taken, "passes {given} scalars to the {taken} parameters of its `to_apply`");
        parameters.iter().zip(elements).find_map(|(&parameter, like)| {
            self.facts.shapes.result_array(parameter)?.differs("`to_apply` parameter", like.element, &[])
        })
    }

    /// Whether `to_apply` folds a scalar of each of `new` into one of each of `old`.
    fn folds(&self, old: &[Array], new: &[Array]) -> Option<String> {
        let root = Site { op: self.op.callees().next()?.root(), facts: self.facts };
        self.applies(old.iter().chain(new)).or_else(|| {
            // A single result may come in a tuple.
            let is_boxed = old.len() == 1 && matches!(self.facts.shapes.result(root.op)?, Shape::Tuple(_));
            Some(format!("has a `to_apply` that {}", root.gives_each(old, &[]).filter(|_| !is_boxed)?))
        })
    }
}

/// Several operands give a tuple.
pub(super) fn all_reduce(op: Instruction, facts: &Facts) -> Option<String> {
    let given = op.operands().map(|it| facts.shapes.operand(it).cloned()).collect::<Option<Vec<_>>>()?;
    let due = if let [only] = &given[..] { only.clone() } else { Shape::Tuple(given) };
    differs("result", facts.shapes.result(op), Some(&due))
}

fn elementwise(op: Instruction, facts: &Facts) -> Option<String> {
    let (opcode, shapes) = (op.opcode(), &facts.shapes);
    // The last operand has the type of the values, except for the random bits of a stochastic convert.
    let (result, last) = (shapes.result_array(op)?, shapes.operand_array(op.operands().last()?)?);
    let of_operands = op.operands().enumerate().find_map(|(number, operand)| {
        let found = shapes.operand_array(operand)?;
        let element = match (opcode, number) {
            ("select", 0) => "pred",
            ("stochastic-convert", _) => found.element,
            _ => last.element,
        };
        let may_be_scalar = matches!((opcode, number), ("select", 0) | ("clamp", 0 | 2));
        let sizes = if may_be_scalar && found.rank() == 0 { &[][..] } else { &result.sizes };
        found.differs("operand", element, sizes)
    });
    let element = match opcode {
        "compare" | "is-finite" => "pred",
        "convert" | "stochastic-convert" | "complex" => result.element,
        "abs" | "real" | "imag" if last.element.starts_with('c') => "f32",
        _ => last.element,
    };
    of_operands.or_else(|| result.differs("result", element, &result.sizes))
}

fn broadcast(at: &Site, operands: &[Array]) -> Option<String> {
    let (input, result, dimensions) = (operands.first()?, at.result()?, at.numbers("dimensions")?);
    let fits = dimensions.iter().map(|&it| result.size(it)).eq(input.sizes.iter().map(|&size| Some(size)));
    require!(fits, "{} and {result}", at.misfit("dimensions", input));
    at.gives(input.element, &result.sizes)
}

fn transpose(at: &Site, operands: &[Array]) -> Option<String> {
    let (input, order) = (operands.first()?, at.numbers("dimensions")?);
    let fits = order.len() == input.rank() && are_distinct(&order, input.rank());
    require!(fits, "{}", at.misfit("dimensions", input));
    at.gives(input.element, &order.iter().map(|&it| input.size(it)).collect::<Option<Vec<_>>>()?)
}

fn keeps_shape(at: &Site, operands: &[Array]) -> Option<String> {
    let input = operands.first()?;
    require!(are_distinct(&at.numbers("dimensions")?, input.rank()), "{}", at.misfit("dimensions", input));
    at.gives(input.element, &input.sizes)
}

fn reshape(at: &Site, operands: &[Array]) -> Option<String> {
    let (input, result) = (operands.first()?, at.result()?);
    let count = |array: &Array| array.sizes.iter().copied().fold(1, u64::saturating_mul);
    require!(count(input) == count(&result), "reshapes {input} to {result}, which has another size");
    at.gives(input.element, &result.sizes)
}

fn iota(at: &Site, _: &[Array]) -> Option<String> {
    let result = at.result()?;
    let fits = are_distinct(&at.numbers("iota_dimension")?, result.rank());
    require!(fits, "{}", at.misfit("iota_dimension", &result));
    None
}

/// For an op with a group of numbers for each dimension, from which `resize` gives its new size.
fn resized(
    at: &Site,
    input: &Array,
    (key, groups): (&str, Vec<Vec<i64>>),
    resize: fn(i128, &[i128]) -> Option<i128>,
) -> Option<String> {
    let groups: Vec<Vec<_>> = groups.into_iter().map(|it| it.into_iter().map(i128::from).collect()).collect();
    let sizes = input.sizes.iter().zip(&groups).map(|(&size, it)| resize(size.into(), it)?.try_into().ok());
    let sizes = sizes.collect::<Option<Vec<u64>>>().filter(|_| groups.len() == input.rank());
    require!(sizes.is_some(), "{}", at.misfit(key, input));
    at.gives(input.element, &sizes?)
}

fn slice(at: &Site, operands: &[Array]) -> Option<String> {
    resized(at, operands.first()?, ("slice", at.op.slice_ranges()?), |size, range| {
        let (start, limit, stride) = (*range.first()?, *range.get(1)?, *range.get(2).unwrap_or(&1));
        (0 <= start && start <= limit && limit <= size && stride > 0)
            .then(|| (limit - start + stride - 1) / stride)
    })
}

fn pad(at: &Site, operands: &[Array]) -> Option<String> {
    let [input, filler] = operands else { return None };
    filler.differs("padding value", input.element, &[]).or_else(|| {
        resized(at, input, ("padding", at.op.padding()?), |size, padding| {
            let interior = (size - 1).max(0).checked_mul(*padding.get(2).unwrap_or(&0))?;
            interior.checked_add(size + padding.first()? + padding.get(1)?)
        })
    })
}

fn concatenate(at: &Site, operands: &[Array]) -> Option<String> {
    let (first, along) = (operands.first()?, at.numbers("dimensions")?);
    require!(along.len() == 1 && are_distinct(&along, first.rank()), "{}", at.misfit("dimensions", first));
    let (along, mut sizes, mut total) = (along[0], first.sizes.to_vec(), 0_u64);
    for operand in operands {
        sizes[along as usize] = operand.size(along).unwrap_or(1);
        total = total.saturating_add(sizes[along as usize]);
        if let Some(problem) = operand.differs("operand", first.element, &sizes) {
            return Some(problem);
        }
    }
    sizes[along as usize] = total;
    at.gives(first.element, &sizes)
}

fn fits_within(sizes: &[u64], whole: &Array) -> bool {
    sizes.len() == whole.rank() && sizes.iter().zip(whole.sizes.iter()).all(|(part, whole)| part <= whole)
}

fn offsets(input: &Array, indices: &[Array]) -> Option<String> {
    // Older versions took one vector.
    let first = indices.first();
    if indices.len() == 1 && first?.rank() == 1 {
        return None;
    }
    require!(indices.len() == input.rank(), "has {} indices into {input}", indices.len());
    let element = Some(first?.element).filter(|it| it.starts_with(['s', 'u'])).unwrap_or("s32");
    indices.iter().find_map(|index| index.differs("index", element, &[]))
}

fn dynamic_slice(at: &Site, operands: &[Array]) -> Option<String> {
    let ((input, indices), sizes) = (operands.split_first()?, at.numbers("dynamic_slice_sizes")?);
    require!(fits_within(&sizes, input), "{}", at.misfit("dynamic_slice_sizes", input));
    offsets(input, indices).or_else(|| at.gives(input.element, &sizes))
}

fn dynamic_update_slice(at: &Site, operands: &[Array]) -> Option<String> {
    let [input, update, indices @ ..] = operands else { return None };
    require!(fits_within(&update.sizes, input), "writes {update} into {input}");
    offsets(input, indices)
        .or_else(|| update.differs("update", input.element, &update.sizes))
        .or_else(|| at.gives(input.element, &input.sizes))
}

/// The sizes of the dimensions that are not among `dropped`.
fn without<'a>(sizes: &'a [u64], dropped: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
    let mut is_kept = vec![true; sizes.len()];
    dropped.iter().filter(|&&it| it < sizes.len() as u64).for_each(|&it| is_kept[it as usize] = false);
    sizes.iter().zip(is_kept).filter_map(|(&size, is_kept)| is_kept.then_some(size))
}

fn gather(at: &Site, operands: &[Array]) -> Option<String> {
    let ([input, indices], slice) = (<&[Array; 2]>::try_from(operands).ok()?, at.numbers("slice_sizes")?);
    require!(fits_within(&slice, input), "{}", at.misfit("slice_sizes", input));
    let dropped = [at.numbers("collapsed_slice_dims")?, at.numbers("operand_batching_dims")?].concat();
    let (vector, places) = (at.numbers("index_vector_dim")?, at.numbers("offset_dims")?);
    let mut sizes: Vec<_> = without(&indices.sizes, &vector).collect();
    let window: Vec<_> = without(&slice, &dropped).collect();
    let fits = places.len() == window.len()
        && places.is_sorted()
        && are_distinct(&places, sizes.len() + window.len());
    require!(fits, "{}", at.misfit("offset_dims", &Array::new(input.element, window)));
    places.iter().zip(window).for_each(|(&place, size)| sizes.insert(place as usize, size));
    at.gives(input.element, &sizes)
}

fn scatter(at: &Site, operands: &[Array]) -> Option<String> {
    require!(operands.len() % 2 == 1, "has {} operands, where an odd number is due", operands.len());
    let (inputs, rest) = operands.split_at(operands.len() / 2);
    let (indices, updates) = rest.split_first()?;
    let (update, window, vector) =
        (updates.first()?, at.numbers("update_window_dims")?, at.numbers("index_vector_dim")?);
    let fits = without(&update.sizes, &window).eq(without(&indices.sizes, &vector));
    require!(fits, "{} and the indices {indices}", at.misfit("update_window_dims", update));
    at.folds(inputs, updates).or_else(|| at.gives_each(inputs, &inputs[0].sizes))
}

fn same_sizes(arrays: &[Array]) -> Option<String> {
    arrays.iter().find_map(|it| it.differs("operand", it.element, &arrays[0].sizes))
}

/// A window's sizes are not worked out.
fn reduce(at: &Site, operands: &[Array]) -> Option<String> {
    let count = operands.len();
    require!(count.is_multiple_of(2), "has {count} operands, where an even number is due");
    let (inputs, starts) = operands.split_at(count / 2);
    let (first, dimensions) = (inputs.first()?, at.numbers("dimensions")?);
    require!(are_distinct(&dimensions, first.rank()), "{}", at.misfit("dimensions", first));
    let sizes = (at.op.opcode() == "reduce").then(|| without(&first.sizes, &dimensions).collect::<Vec<_>>());
    same_sizes(inputs)
        .or_else(|| starts.iter().find_map(|it| it.differs("initial value", it.element, &[])))
        .or_else(|| at.folds(starts, inputs))
        .or_else(|| at.gives_each(starts, &sizes?))
}

fn sort(at: &Site, operands: &[Array]) -> Option<String> {
    let first = operands.first()?;
    require!(are_distinct(&at.numbers("dimensions")?, first.rank()), "{}", at.misfit("dimensions", first));
    let verdict = at.facts.shapes.result_array(at.op.callees().next()?.root());
    same_sizes(operands)
        .or_else(|| at.applies(operands.iter().flat_map(|it| [it, it])))
        .or_else(|| verdict?.differs("`to_apply` result", "pred", &[]))
        .or_else(|| at.gives_each(operands, &first.sizes))
}

fn dot(at: &Site, operands: &[Array]) -> Option<String> {
    // Of each side: the sizes of its batch, contracted and free dimensions.
    let mut sides = Vec::new();
    let keys = [["lhs_batch_dims", "lhs_contracting_dims"], ["rhs_batch_dims", "rhs_contracting_dims"]];
    for (operand, [batch, contracted]) in operands.iter().zip(keys) {
        let (batch, contracted) = (at.numbers(batch)?, at.numbers(contracted)?);
        let named = [&batch[..], &contracted].concat();
        let fits = are_distinct(&named, operand.rank());
        require!(fits, "names the dimensions {{{}}} of {operand}", list(&named));
        let sizes = |dimensions: Vec<u64>| dimensions.iter().filter_map(|&it| operand.size(it)).collect();
        sides.push([sizes(batch), sizes(contracted), without(&operand.sizes, &named).collect::<Vec<_>>()]);
    }
    let ([left, right], [lhs, rhs, ..]) = (&sides[..], operands) else { return None };
    require!(left[..2] == right[..2], "pairs dimensions of {lhs} and {rhs} that differ in size");
    at.gives(at.result()?.element, &[&left[0][..], &left[2], &right[2]].concat())
}
