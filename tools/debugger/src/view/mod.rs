//! Answers queries about a stopped launch, and describes its stops.

mod code;
mod data;
mod editor;
mod tiles;
mod warps;
mod why;

use ptxrun_emulator::Group;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::program::Site;
use ptxrun_observe::{Position, base_name, lane_ranges};

pub use self::code::Sources;
use crate::Answer;
use crate::breakpoints::{find, spot_names};
use crate::expression::{Level, levels};
use crate::protocol::{Query, Reason, Refocus, Reply};
use crate::search::Hit;
use crate::session::{Focus, Session};
use ptxrun_observe::short_name;

/// Formats a mask of lanes, such as `lane 3` or `lanes 0-3,8`.
pub fn lanes_named(lanes: u32) -> String {
    format!("{} {}", if lanes.count_ones() == 1 { "lane" } else { "lanes" }, lane_ranges(lanes))
}

impl Session<'_> {
    pub fn answer(&mut self, query: Query) -> Answer<Reply> {
        let module = &self.listing().module;
        Ok(Reply::Text(match query {
            Query::Place(spot) => return Ok(Reply::Placement(find(module, &spot)?.1)),
            Query::Watch(viewpoint, expression) => {
                let focus =
                    viewpoint.map_or(Ok(self.focus), |viewpoint| self.seen_from(viewpoint))?;
                return self.watch(focus, &expression).map(Reply::Watch);
            }
            Query::Lanes => self.lanes(),
            Query::Why(lane) => self.why(lane)?,
            Query::Regions => self.regions()?,
            Query::Backtrace => self.backtrace()?,
            Query::List(spot) => self.list(spot.as_ref())?,
            Query::Disassemble => self.disassemble()?,
            Query::Print(expression, format) => self.print(&expression, format)?,
            Query::Type(expression) => self.in_lane(self.focus, |scope| {
                let value = scope.evaluate(&expression)?;
                Ok(format!("type = {}\n", scope.show_type(&value.ty, true)))
            })?,
            Query::Matrix(expression, shape) => self.matrix(&expression, shape)?,
            Query::Tile(expression, shape) => {
                return self.tile(&expression, shape).map(Reply::Tile);
            }
            Query::Mbarriers => self.mbarriers()?,
            Query::TensorMap(address) => self.tensor_map(&address)?,
            Query::Examine { address, count, format, bytes } => {
                self.examine(&address, count, format, bytes)?
            }
            Query::Set(target, source) => {
                self.set(self.focus, &target, &source).map(|()| String::new())?
            }
            Query::Registers(names, format) => self.registers(&names, format)?,
            Query::Locals { parameters_only } => self.locals(parameters_only)?,
            Query::Warps => self.info_warps(),
            Query::Launch => self.info_launch(),
            Query::Focus(change) => {
                self.focus = self.refocused(change)?;
                self.sources.forget_listing();
                let number = matches!(change, Refocus::Frame(_) | Refocus::Up(_))
                    .then(|| format!("#{}  ", self.focus.frame));
                number.unwrap_or_default() + &self.describe_focus(false)
            }
            Query::Complete(start) => {
                let mut names =
                    self.in_lane(self.focus, |scope| Ok(scope.names())).unwrap_or_default();
                names.extend(spot_names(module));
                names.extend(module.files.values().map(|path| format!("{}:", base_name(path))));
                names.retain(|name| name.starts_with(&start));
                return Ok(Reply::Names(names));
            }
            Query::Threads => return Ok(Reply::Threads(self.threads())),
            Query::Stack(warp) => return self.stack(warp).map(Reply::Stack),
            Query::Variables(viewpoint, node) => {
                return self.variables(viewpoint, &node).map(Reply::Variables);
            }
            Query::Evaluate(viewpoint, expression, format) => {
                let focus = self.seen_from(viewpoint)?;
                return Ok(Reply::Variables(vec![self.variable(
                    focus,
                    expression.to_string(),
                    &expression,
                    format,
                )?]));
            }
            Query::SetIn(viewpoint, target, source) => {
                self.seen_from(viewpoint).and_then(|focus| self.set(focus, &target, &source))?;
                return self.answer(Query::Evaluate(viewpoint, target, Default::default()));
            }
            Query::Ptx => module.module.source().text.clone(),
        }))
    }

    pub fn describe_stop(&mut self, hit: &Hit, with_ptx: bool) -> String {
        let reason = match hit.reason {
            Reason::Breakpoint(number) => format!("Breakpoint {number}, "),
            Reason::Watch(number) => format!("Watchpoint {number}, "),
            Reason::Fault => "Fault, ".into(),
            Reason::Interrupt => "Interrupted, ".into(),
            Reason::Entry | Reason::Step => String::new(),
        };
        let with_ptx = with_ptx || matches!(hit.reason, Reason::Fault | Reason::Watch(_));
        let parting = self.timeline.here().filter(|here| {
            here.diverges && hit.lanes != 0 && matches!(hit.reason, Reason::Breakpoint(_))
        });
        let parting = parting.map(|here| match here.active & !here.executing {
            0 => "The lanes part here, for different targets.\n".into(),
            rest => format!(
                "The lanes part here: `{}` is for {}, and not for {}.\n",
                self.listing().ptx_text(here.site),
                lanes_named(here.executing),
                lanes_named(rest)
            ),
        });
        reason + &self.describe_focus(with_ptx) + &hit.details + &parting.unwrap_or_default()
    }

    /// Describes the focus: a line that says who and where, and then the code.
    fn describe_focus(&mut self, with_ptx: bool) -> String {
        let Focus { block, warp, lane, is_pinned, frame } = self.focus;
        let thread = self.launched.launch.block.position((warp * WARP_SIZE + lane) as u64);
        let who = format!("block {block}, warp {warp}");
        let who = if is_pinned { format!("{who}, lane {lane}, thread {thread}") } else { who };
        let Ok(group) = self.group(self.focus) else { return format!("{who}: exited\n") };
        let levels = levels(self.listing(), &group.stack);
        let level = levels[frame];
        let file = |level: &Level| level.position.map(|it| it.file);
        // In a library's code, the user wants to know their own line too.
        let own = levels[frame..].iter().find(|it| file(it) == levels.last().and_then(file));
        let own = own.filter(|&&own| own != level).and_then(|own| own.position);
        let from =
            own.map_or(String::new(), |position| format!(" from {}", self.source_place(position)));
        let site = group.stack[level.call].site;
        let mut text = format!(
            "{who}, mask {:#010x}, in {}{from}\n",
            group.lanes,
            self.frame_line(&group, level)
        );
        let source = level.position.and_then(|position| self.source_line(position));
        if with_ptx || source.is_none() {
            text.extend(source);
            return text + &self.numbered_ptx(site, level.position.is_some());
        }
        text + &source.unwrap_or_default()
    }

    /// Formats a line of PTX with its number, which is labelled where source lines are shown too.
    fn numbered_ptx(&self, site: Site, has_source: bool) -> String {
        let label = if has_source { "ptx:" } else { "" };
        format!("{label}{}\t{}\n", self.listing().ptx_line(site), self.listing().ptx_text(site))
    }

    fn function_name(&self, group: &Group, level: Level) -> String {
        let (function, statement) = self.listing().statement(group.stack[level.call].site);
        short_name(&self.listing().module.function_names(function, statement)[level.inlined])
    }

    fn frame_line(&self, group: &Group, level: Level) -> String {
        let place = level.position.map_or_else(
            || self.ptx_place(group.stack[level.call].site),
            |it| self.source_place(it),
        );
        format!("{} at {place}", self.function_name(group, level))
    }

    fn source_place(&self, position: Position) -> String {
        format!("{}:{}", base_name(self.listing().module.file(position)), position.line)
    }

    fn ptx_place(&self, site: Site) -> String {
        format!(
            "{}:{}",
            base_name(&self.listing().module.module.source().name),
            self.listing().ptx_line(site)
        )
    }

    /// Formats where an instruction is: in the source if that is known, and otherwise in the PTX.
    fn place(&self, site: Site) -> String {
        self.listing()
            .positions(site)
            .first()
            .map_or_else(|| self.ptx_place(site), |&position| self.source_place(position))
    }

    fn backtrace(&mut self) -> Answer<String> {
        let group = self.group(self.focus)?;
        let frame = |(number, level): (usize, Level)| {
            let site = group.stack[level.call].site;
            let is_inlined = level.inlined + 1 < self.listing().positions(site).len();
            let note = match level.position {
                _ if is_inlined => ", inlined".into(),
                Some(_) => format!(", ptx:{}", self.listing().ptx_line(site)),
                None => String::new(),
            };
            format!("#{number}  {}{note}\n", self.frame_line(&group, level))
        };
        Ok(levels(self.listing(), &group.stack).into_iter().enumerate().map(frame).collect())
    }

    fn info_launch(&self) -> String {
        let launch = &self.launched.launch;
        let (checkpoints, bytes) = self.timeline.footprint();
        let resident: Vec<_> =
            self.timeline.grid.resident().map(|block| block.index().to_string()).collect();
        format!(
            "Launch {} of {}, grid {}, block {}, {} bytes of dynamic shared memory\nResident blocks: {}\nTime: {}\nHistory: from time {}, in {checkpoints} checkpoints of {} KiB in all\n",
            launch.grid_id,
            short_name(&self.listing().functions[0].name),
            launch.grid,
            launch.block,
            launch.dynamic_shared_bytes,
            resident.join(" "),
            self.timeline.time(),
            self.timeline.earliest(),
            bytes.div_ceil(1024),
        )
    }
}
