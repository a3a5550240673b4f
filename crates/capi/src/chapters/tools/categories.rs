//! Categories: one for each area of parameters, then one for the performance variables and the events.

use std::ops::Range;

use super::performance::VARIABLES;
use super::{ToolResult, Wanted, events, nth, tell, tell_position, tell_text};
use crate::prelude::*;

#[derive(Default)]
struct Category {
    name: &'static str,
    control: Range<usize>,
    performance: Range<usize>,
    events: Range<usize>,
}

fn categories() -> impl Iterator<Item = Category> {
    let areas = ferry_params::AREAS.iter().scan(0, |next, area| {
        let control = *next..*next + area.params.len();
        *next = control.end;
        Some(Category { name: area.title, control, ..Category::default() })
    });
    areas.chain([Category {
        name: "Monitoring",
        control: 0..0,
        performance: 0..VARIABLES.len(),
        events: 0..events::COUNT,
    }])
}

pub(crate) fn t_category_get_num(_: &Face, count: Out<usize>) -> ToolResult {
    count.set(categories().count());
    Ok(())
}

pub(crate) fn t_category_get_index(_: &Face, name: String, index: Out<i32>) -> ToolResult {
    tell_position(index, categories().position(|category| category.name == name))
}

pub(crate) fn t_category_get_info(
    _: &Face,
    index: i32,
    name: TextOut,
    name_room: Wanted<usize>,
    help: TextOut,
    help_room: Wanted<usize>,
    control: Wanted<usize>,
    performance: Wanted<usize>,
    subcategories: Wanted<usize>,
) -> ToolResult {
    let category = nth(categories(), index)?;
    tell_text(name, name_room, category.name)?;
    tell_text(help, help_room, category.name)?;
    tell(control, category.control.len());
    tell(performance, category.performance.len());
    tell(subcategories, 0);
    Ok(())
}

pub(crate) fn t_category_get_num_events(_: &Face, index: i32, count: Out<usize>) -> ToolResult {
    count.set(nth(categories(), index)?.events.len());
    Ok(())
}

pub(crate) fn t_category_get_cvars(
    _: &Face,
    index: i32,
    _room: usize,
    members: Array<i32>,
) -> ToolResult {
    list(nth(categories(), index)?.control, members)
}

pub(crate) fn t_category_get_pvars(
    _: &Face,
    index: i32,
    _room: usize,
    members: Array<i32>,
) -> ToolResult {
    list(nth(categories(), index)?.performance, members)
}

pub(crate) fn t_category_get_events(
    _: &Face,
    index: i32,
    _room: usize,
    members: Array<i32>,
) -> ToolResult {
    list(nth(categories(), index)?.events, members)
}

/// Categories do not nest.
pub(crate) fn t_category_get_categories(
    _: &Face,
    index: i32,
    _room: usize,
    _members: Array<i32>,
) -> ToolResult {
    nth(categories(), index).map(drop)
}

/// Categories never change.
pub(crate) fn t_category_changed(_: &Face, update_number: Out<i32>) -> ToolResult {
    update_number.set(0);
    Ok(())
}

fn list(indices: Range<usize>, members: Array<i32>) -> ToolResult {
    Ok(members.write(indices.map(|index| index as i32))?)
}
