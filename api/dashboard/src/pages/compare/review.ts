/** A review line's detail, with each `name before → after` on a line of its own. */
export function detailLines({ sign, detail }: { sign: string; detail: string }) {
  if (sign !== "~") return detail ? [detail] : [];
  return detail
    .split(/(?<=→.*|other values), (?=[A-Za-z_][\w.]* )/)
    .filter(Boolean)
    .map((change) => change.replace(/^(\S+) (?=.* → )/, "$1: "));
}
