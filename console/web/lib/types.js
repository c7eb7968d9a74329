// The API's answers, as far as the console reads them. /openapi.json describes them in full.

/**
 * @typedef {{ id: string, query: URLSearchParams, signal: AbortSignal }} Visit `signal` aborts when the page is left.
 * @typedef {(visit: Visit) => Promise<Node>} Page
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query
 * @typedef {"good" | "bad" | "warn" | "accent" | "plain" | "violet"} Tone
 * @typedef {{ start: number, end: number }} Period
 * @typedef {{ message: string, detail?: string | null, hint?: string | null }} Problem
 */

/**
 * @template T
 * @typedef {{ items: T[], next?: string | null }} Listing
 */

/**
 * @typedef {{ on_time: number, late: number, too_late: number }} Lateness
 * @typedef {{ read: number, stored: number, duplicate: number, rejected: number, empty: number }} Outcomes
 * @typedef {Outcomes & { alerts: number, replayed?: number, aggregations: Record<string, Lateness>,
 *   reasons?: Record<string, number> }} Counts
 * @typedef {{ name: string, position: number, lag: number | null, watermark: number | null, state: string }} Partition
 * @typedef {{ name: string, size: number, slide: number, measures: string[], openKeys: number,
 *   oldestOpen: (Period & { why: string }) | null }} Aggregation
 * @typedef {{ id: number, count: number, example: string, version: number }} WorkflowErrors
 * @typedef {{ kind: string, message: string }} Note
 * @typedef {{ now: number, version: string, store: string, role: string, running: boolean, counts: Counts,
 *   watermark: number | null, firing: number, events: Period | null, partitions: Partition[],
 *   aggregations: Aggregation[], workflowErrors: WorkflowErrors[], scopes: string[], intake: Problem | null,
 *   replay: Problem | null, newStore: boolean, notes: Note[] }} Status
 */

/**
 * @typedef {{ aggregation: string, type: string, key: string }} Subject
 * @typedef {{ type: string, key: string, windowStart: number }} Series
 * @typedef {{ windowStart: number, windowEnd: number, count: number, avg: number | null, min: number | null,
 *   max: number | null, matches: number | null, closed: number, revision: number } & Record<string, unknown>} WindowRow
 * @typedef {{ ROW: string, eventTime: number, principal: string | null, value: number | null,
 *   body: string | null, tooLate?: "set_aside" | "repaired" | null } & Record<string, unknown>} EventRow
 * @typedef {{ ROW: string, reason: string, detail: string | null, origin: string | null, payload: string | null,
 *   receivedAt: number, replayedAt: number | null }} Reject
 */

/**
 * @typedef {{ alertId: string, workflowVersion: string, name: string, severity: string | null,
 *   principals: string | null, type: string | null, message: string | null, state: string, shadow: number,
 *   windowStart: number, resolvedWindowStart: number | null, firedAt: number, resolvedAt: number | null,
 *   outputs: string | null, trace: string | null }} Alert
 * @typedef {{ result?: boolean, error?: string, skipped?: boolean }} Verdict
 * @typedef {Verdict & { node: string, name?: string, children?: FlowNode[], role?: string, weight?: number,
 *   atLeast?: number, outputs?: Record<string, string> }} FlowNode
 * @typedef {Verdict & { expression: string, inputs: Record<string, unknown> }} Rule
 * @typedef {{ window?: WindowRow, aggregation?: string, silentFor?: string, left?: { row: string; event: unknown },
 *   right?: { row: string; event: unknown } | null, rules: Record<string, Rule>, flow: FlowNode }} Trace
 * @typedef {{ alert: Alert, trace: Trace }} Explanation
 */

/**
 * @typedef {{ id: number, version: number, state: string, shadow: boolean, publishedAt: number }} Version
 * @typedef {{ id: number, name: string, active: number | null, shadow: number | null, file: string | null,
 *   fromFile: boolean, versions: Version[] }} Workflow
 * @typedef {{ source: string, content: { description?: string, type?: string, aggregation?: string, join?: string,
 *   alert?: { for?: number } } }} Definition
 * @typedef {Problem & { line: number | null }} Mistake
 * @typedef {{ ok: boolean, errors: Mistake[], warnings: string[],
 *   workflow: { id: number, name: string, subject: string, tests: number } | null }} Check
 * @typedef {{ tests: { name: string, passed: boolean, problems: string[] }[] }} TestReport
 * @typedef {{ kind: string, key: string, windowStart: number, late: boolean, alertId?: string,
 *   message?: string | null }} Difference
 * @typedef {{ id: number, state: string, workflow: string | null, from: number | null, to: number | null,
 *   startedAt: number, activeVersion: number | null, source?: string, progress: number,
 *   summary: { events: number, rows_changed: number, alerts: number, alerts_added: number,
 *   alerts_removed: number } | null, differences?: Difference[], notes?: string[],
 *   error: Problem | null }} Backtrack
 */

export {};
