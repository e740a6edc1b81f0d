//! The text of a capture. What comes too fast for any reader, or for this one, is left out and counted.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::atomic::AtomicBool,
};

use tracer_core::{
    analyse::totals::Totals,
    model::{catalog::Catalog, flow::Flow, text::counted},
    view::{
        flood::Flood,
        flow::is_worth_printing,
        functions::{Listing, Order},
        objects, report,
        screen::Format,
        why::Why,
    },
};

use super::{outlet::Outlet, rates::Rates};
use crate::{
    output::{self, Sink},
    present::print,
    settings::{Look, Show},
    terminal,
};

const FINDINGS_SHOWN: usize = 3;

enum View {
    /// With no `Flood`, every flow is printed.
    Flows(Look, Option<Flood>),
    Rates(Box<Rates>),
}

pub struct Printer {
    view: View,
    out: Sink,
    /// Found out once, since every flow is drawn with it.
    format: Format,
    outlet: Outlet,
    /// Where each flow that may not have been written yet ends in the output.
    ends: VecDeque<u64>,
    unprinted: u64,
    /// Those of them that the output does not mention yet.
    gap: u64,
    /// How many flows were left out of floods.
    pub flooded: u64,
}

impl Printer {
    pub fn open(show: Show) -> io::Result<Option<Self>> {
        let view = match show {
            Show::Flows { look, shows_all } => View::Flows(look, (!shows_all).then(Flood::default)),
            Show::Rates { interval, as_json } => View::Rates(Rates::new(interval, as_json).into()),
            Show::Nothing => return Ok(None),
        };
        let (outlet, out) = Outlet::before(terminal::open(false), output::stdout_is_file())?;
        let format = terminal::format(!matches!(view, View::Flows(look, _) if look.full));
        let (ends, unprinted, gap, flooded) = Default::default();
        Ok(Some(Self { view, out, format, outlet, ends, unprinted, gap, flooded }))
    }

    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        match self.view {
            View::Rates(ref mut rates) => rates.add(flow, catalog),
            View::Flows(look, _) if !look.full && !is_worth_printing(flow, catalog) => {}
            View::Flows(look, ref mut flood) => {
                if flood.as_mut().is_none_or(|flood| flood.admits(flow, catalog)) {
                    self.print(flow, catalog, look)?;
                }
            }
        }
        Ok(())
    }

    fn print(&mut self, flow: &Flow, catalog: &Catalog, look: Look) -> io::Result<()> {
        if !self.outlet.has_room() {
            (self.unprinted, self.gap) = (self.unprinted + 1, self.gap + 1);
            return Ok(());
        }
        self.mention_gap()?;
        print(&mut self.format.screen(&mut self.out), flow, catalog, look)?;
        self.ends.push_back(self.outlet.spool.counts().0 + self.out.buffer().len() as u64);
        Ok(())
    }

    /// Prints what a flood has held back since the last call, and says how much it left out.
    pub fn print_slowest(&mut self, catalog: &Catalog) -> io::Result<()> {
        let View::Flows(look, Some(ref mut flood)) = self.view else { return Ok(()) };
        let (slowest, left_out) = flood.take();
        self.flooded += left_out;
        slowest.iter().try_for_each(|flow| self.print(flow, catalog, look))?;
        if left_out == 0 || !self.outlet.has_room() {
            return Ok(());
        }
        let flows = counted(left_out, "quicker flow is", "quicker flows are");
        self.mention(format!("({flows} left out here, as they came too fast to read)"))
    }

    fn mention_gap(&mut self) -> io::Result<()> {
        let count @ 1.. = std::mem::take(&mut self.gap) else { return Ok(()) };
        let flows = counted(count, "flow is", "flows are");
        self.mention(format!("({flows} left out here, as this was not read in time)"))
    }

    fn mention(&mut self, words: String) -> io::Result<()> {
        let mut screen = self.format.screen(&mut self.out);
        screen.prose(words)?;
        screen.blank()
    }

    /// The totals that are kept by function, besides the pipeline's.
    pub fn totals_mut(&mut self) -> Option<&mut Totals> {
        match &mut self.view {
            View::Rates(rates) => Some(&mut rates.totals),
            View::Flows(..) => None,
        }
    }

    /// An interval for which there is no room becomes a part of the next.
    pub fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        if let View::Rates(rates) = &mut self.view
            && self.outlet.has_room()
        {
            rates.show_if_due(&mut self.out, catalog)?;
        }
        self.forget_written();
        self.out.flush()
    }

    fn forget_written(&mut self) {
        let (_, written) = self.outlet.spool.counts();
        self.ends.drain(..self.ends.partition_point(|&end| end <= written));
    }

    pub fn sum_up(
        &mut self,
        (totals, why): (&Totals, &Why),
        catalog: &Catalog,
        is_net: bool,
    ) -> io::Result<()> {
        self.print_slowest(catalog)?;
        self.mention_gap()?;
        let out = &mut self.out;
        if let View::Rates(rates) = &mut self.view {
            rates.show(out, catalog)?;
            if rates.as_json {
                return out.flush();
            }
            writeln!(out)?;
        }
        let screen = &mut self.format.screen(out);
        report::draw(screen, &Listing::new(totals, catalog, Order::Exclusive), is_net)?;
        if let Some(objects) = &catalog.objects {
            screen.blank()?;
            objects::draw_totals(
                screen,
                &objects.rows(objects.resolution()),
                objects::SITES_SHOWN,
            )?;
        }
        why.draw_first(screen, FINDINGS_SHOWN, catalog)?;
        out.flush()
    }

    /// Returns what was not printed, in words, if anything.
    pub fn finish(&mut self, is_hurried: &AtomicBool) -> io::Result<Option<String>> {
        let is_whole = self.outlet.finish(is_hurried)?;
        self.forget_written();
        let count = self.unprinted + self.ends.len() as u64;
        let flows = (count > 0).then(|| counted(count, "flow", "flows"));
        let totals = (!is_whole).then(|| "the totals".to_owned());
        Ok(flows.into_iter().chain(totals).reduce(|flows, totals| format!("{flows} and {totals}")))
    }
}
