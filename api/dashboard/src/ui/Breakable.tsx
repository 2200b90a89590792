import { Fragment } from "react";

/** A module's or a file's path, which wraps after a dot or a slash rather than within a word. */
export function Breakable({ children }: { children: string }) {
  return children.split(/(?<=\/|\.(?!py:))/).map((part, index) => (
    <Fragment key={index}>
      {part}
      <wbr />
    </Fragment>
  ));
}
