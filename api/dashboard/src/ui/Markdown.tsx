import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

function Outside({ href, children }: { href?: string; children?: React.ReactNode }) {
  // react-markdown empties an unsafe address, such as javascript:.
  if (!href) return <>{children}</>;
  return (
    <a href={href} target="_blank" rel="noreferrer noopener">
      {children}
    </a>
  );
}

const COMPONENTS: Components = {
  a: Outside,
  // An image would be loaded from another host, so it becomes a link.
  img: ({ src, alt }) => <Outside href={src}>{alt || src}</Outside>,
};

/** HTML in the text is shown as text. */
export function Markdown({ children }: { children: string }) {
  return (
    <div className="markdown">
      <ReactMarkdown remarkPlugins={[remarkGfm]} components={COMPONENTS}>
        {children}
      </ReactMarkdown>
    </div>
  );
}
