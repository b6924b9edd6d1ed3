//! The JSON report. Scripts rely on its fields, so they are written out here and not derived from our own types.

use serde_json::{Map, Value, json};

use crate::model::{
    CellReport, Counts, Finding, Fit, Logged, MemoryMap, Named, POOLS, Place, Pool, PoolUse, Proposal, Report,
    RunReport, Setting, Site, Span, StepReport, Stepped, Usage,
};

pub(super) const FORMAT: u32 = 1;

/// What every command's document starts with, followed by the fields of `more`.
pub fn document(report: &Report, more: Value) -> Value {
    merged(json!({ "format": FORMAT, "ok": report.exit_code() == 0, "findings": findings(&report.findings) }), more)
}

/// As it is printed. An escape keeps a CI system from taking a program's words for a command.
pub fn text(document: &Value) -> String {
    super::without_tags(&format!("{document:#}\n"), r"#\u0023$1")
}

pub fn build(report: &Report) -> Value {
    let mut fields = Map::new();
    fields.insert("actions".into(), actions(report.actions));
    fields.insert("cells".into(), report.cells.iter().map(cell).collect());
    fields.insert("steps".into(), report.steps.iter().map(step).collect());
    fields.insert("timeline".into(), report.activity.actions.iter().map(span).collect());
    if report.is_explained {
        let explanation = |action: &Span| json!({ "action": action.name, "reason": action.reason });
        fields.insert("explanations".into(), report.activity.actions.iter().map(explanation).collect());
    }
    Value::Object(fields)
}

fn actions(Counts { total, ran, cached, blocked, ran_remotely, cached_remotely }: Counts) -> Value {
    let mut fields = json!({ "total": total, "ran": ran, "cached": cached, "blocked": blocked });
    if ran_remotely + cached_remotely > 0 {
        fields["ran-remotely"] = ran_remotely.into();
        fields["cached-remotely"] = cached_remotely.into();
    }
    fields
}

fn span(span: &Span) -> Value {
    let [start, end] = [span.start, span.end].map(|time| time.as_millis() as u64);
    without_nulls(
        json!({ "action": span.name, "where": span.place(), "job": span.job, "start-ms": start, "end-ms": end }),
    )
}

fn run(run: &RunReport) -> Value {
    let paths: Vec<_> = run.screenshots.iter().map(|screenshot| &screenshot.path).collect();
    let screenshots = if paths.is_empty() { None } else { Some(paths) };
    let counted = run.usage.as_ref().and_then(|usage| usage.instructions.as_ref());
    without_nulls(json!({
        "name": run.name,
        "test": if run.is_test { Some(true) } else { None },
        "excused": if run.is_excused { Some(true) } else { None },
        "status": run.status.name(),
        "reason": run.reason,
        "heap-series": run.usage.as_ref().map(|usage| &usage.heap_series),
        "asked": run.usage.as_ref().and_then(|usage| usage.asked),
        "peak-heap": run.usage.as_ref().and_then(|usage| usage.heap),
        "peak-stack": run.usage.as_ref().and_then(|usage| usage.stack),
        "instructions": counted.map(|counted| counted.total),
        "functions": counted.map(|counted| &counted.functions),
        "frame-instructions": counted.map(|counted| &counted.frames).filter(|frames| !frames.is_empty()),
        "screenshots": screenshots,
    }))
}

fn logged(Logged { action, command, output, has_failed }: &Logged) -> Value {
    without_nulls(json!({ "action": action, "command": command, "output": output, "failed": has_failed }))
}

fn step(step: &StepReport) -> Value {
    let mut fields = without_nulls(json!({ "name": step.name, "device": step.device, "status": step.status.name() }));
    fields["outputs"] = step.outputs.iter().map(|name| step.folder.join(name).to_string()).collect();
    fields
}

fn cell(cell: &CellReport) -> Value {
    without_nulls(json!({
        "target": cell.target,
        "device": cell.device,
        "kind": cell.kind.name(),
        "status": cell.status.name(),
        "reason": cell.reason,
        "emulator": cell.emulator,
        "outputs": cell.outputs,
        "metrics": metrics(cell),
        "baseline": cell.baseline.map(|before| without_nulls(json!({ "size": before.size, "peak-heap": before.heap, "instructions": before.instructions }))),
        "limits": without_nulls(json!({ "heap": cell.cap, "stack": cell.stack, "thread-stack": cell.thread_stack, "memory": cell.memory_limit })),
        "runs": cell.runs.iter().map(run).collect::<Value>(),
        "held": cell.held.iter().map(|limit| limit.name()).collect::<Value>(),
        "not-held": cell.not_held.iter().map(|(limit, why)| (limit.name(), why.as_str())).collect::<Value>(),
        "fit": cell.fit.as_ref().map(proposals),
        "memory": cell.fit.as_ref().and_then(|fit| fit.map.as_ref()).map(memory),
        "sites": cell.sites.as_deref().map(sites),
        "stepped": cell.stepped.as_ref().map(|functions| functions.iter().map(stepped).collect::<Value>()),
        "findings": findings(&cell.findings),
        "log": cell.log.iter().map(logged).collect::<Value>(),
    }))
}

fn metrics(cell: &CellReport) -> Value {
    let Usage { heap, stack, thread_stack, grows, frames, pools, graphics, download, instructions, .. } =
        Usage::worst(cell.usages());
    let pool = |(kind, pool): (&Pool, PoolUse)| (kind.name(), json!({ "used": pool.used, "limit": pool.limit }));
    let trampolines = pools.map(|pools| POOLS.iter().zip(pools).map(pool).collect::<Value>());
    without_nulls(json!({
        "size": cell.size,
        "peak-heap": heap,
        "peak-stack": stack,
        "peak-thread-stack": thread_stack,
        "grows": grows,
        "frames": frames,
        "graphics-memory": graphics,
        "download": download,
        "instructions": instructions.map(|counted| counted.total),
        "trampolines": trampolines,
    }))
}

fn proposals(fit: &Fit) -> Value {
    let figures = |&Proposal { current, needed, proposed, bytes_each, .. }: &Proposal| {
        without_nulls(json!({ "current": current, "needed": needed, "proposed": proposed, "bytes-each": bytes_each }))
    };
    fit.proposals.iter().map(|proposal| (proposal.key.name(), figures(proposal))).collect()
}

fn memory(&MemoryMap { parts, headroom, grows }: &MemoryMap) -> Value {
    without_nulls(json!({
        "static-data": parts.static_data,
        "initialised": parts.initialised,
        "stack": parts.stack,
        "live-heap": parts.live,
        "fragmentation": parts.fragmentation,
        "headroom": headroom,
        "grows": grows,
    }))
}

fn stepped(function: &Stepped) -> Value {
    json!({
        "function": function.function,
        "instructions": function.instructions.len(),
        "checked": function.ran.len(),
        "never-ran": function.never_ran(),
    })
}

fn sites(sites: &[Site]) -> Value {
    let site = |Site { run, stack, bytes, blocks, growing, .. }: &Site| {
        without_nulls(json!({ "run": run, "stack": stack, "bytes": bytes, "blocks": blocks, "growing": growing }))
    };
    sites.iter().filter(|site| site.blocks > 0).map(site).collect()
}

fn findings(findings: &[Finding]) -> Value {
    let finding = |finding: &Finding| {
        let fields = json!({
            "code": finding.code.name(),
            "severity": finding.severity.name(),
            "setting": finding.setting.map(Setting::name),
            "run": finding.run,
            "devices": if finding.devices.is_empty() { None } else { Some(&finding.devices) },
            "caveat": if finding.is_caveat() { Some(true) } else { None },
            "symbol": finding.symbol,
            "message": finding.message,
            "fix": finding.fix,
            "source": finding.place.as_ref().map(|place| &*place.text).filter(|text| !text.is_empty()),
            "proposed": finding.advice.as_ref().and_then(|advice| advice.proposed),
            "manifest": place(finding.advice.as_ref().and_then(|advice| advice.place.as_ref())),
        });
        merged(without_nulls(fields), place(finding.place.as_ref()))
    };
    findings.iter().map(finding).collect()
}

pub(super) fn place(place: Option<&Place>) -> Value {
    place.map_or(Value::Null, |place| json!({ "file": place.file, "line": place.line }))
}

pub fn merged(first: Value, second: Value) -> Value {
    Value::Object(fields(first).into_iter().chain(fields(second)).collect())
}

pub(super) fn without_nulls(object: Value) -> Value {
    Value::Object(fields(object).into_iter().filter(|(_, value)| !value.is_null()).collect())
}

fn fields(object: Value) -> Map<String, Value> {
    if let Value::Object(fields) = object { fields } else { Map::new() }
}
