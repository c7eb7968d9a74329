// JSON that keeps every digit of an integer too large for a double, such as a 64-bit id.

const LONG_INTEGER = /[:,[]\s*-?\d{16,}\s*[,}\]]/;

/**
 * @param {string} _name
 * @param {unknown} value
 * @param {{ source?: string }} [context] Older browsers give none, and round.
 */
function keepDigits(_name, value, context) {
  const source = context?.source ?? "";
  return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

/** @param {string} text */
export function parseJson(text) {
  return LONG_INTEGER.test(text) ? JSON.parse(text, keepDigits) : JSON.parse(text);
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export function jsonText(value, indent) {
  const { rawJSON } = /** @type {JSON & { rawJSON: (text: string) => unknown }} */ (JSON);
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? rawJSON(String(part)) : part), indent);
}
