import { useMutation } from "@tanstack/react-query";
import { useId, useState, type ReactNode } from "react";
import { useFormDraft, writeDraft } from "../lib/drafts";
import { fieldsOf } from "./inputs";
import { Failure } from "./states";

interface DialogProps {
  title: string;
  /** The words on the button that confirms. */
  verb: string;
  danger?: boolean;
  /** False where the change removes what the page shows, and leaves it. */
  refetch?: boolean;
  /** The key under which what is typed is kept, until it is sent or cancelled. */
  draft?: string;
  /** Makes the change, given the dialog's fields. If it throws, the dialog stays open. */
  perform: (field: (name: string) => string) => Promise<unknown>;
  children: ReactNode;
}

export interface ActionProps extends DialogProps {
  button: ReactNode;
  className?: string;
  onOpen?: () => void;
}

/** A button that asks, in a dialog, before it changes something. */
export function Action({ button, className = "quiet", onOpen, ...dialog }: ActionProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        type="button"
        className={className}
        title={dialog.title}
        aria-label={dialog.title}
        onClick={() => {
          onOpen?.();
          setOpen(true);
        }}
      >
        {button}
      </button>
      {open && <Dialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

const showModal = (dialog: HTMLDialogElement | null) => dialog?.showModal();

function Dialog({
  title,
  verb,
  danger,
  refetch,
  draft,
  perform,
  children,
  onClose,
}: DialogProps & { onClose: () => void }) {
  const heading = useId();
  const change = useMutation({
    mutationFn: (form: HTMLFormElement) => perform(fieldsOf(form)),
    meta: { refetch },
  });
  // Closing the element, rather than removing it, returns the focus to the button.
  function close(inside: Element) {
    if (draft) writeDraft(draft, undefined);
    inside.closest("dialog")?.close();
  }
  return (
    <dialog ref={showModal} aria-labelledby={heading} onClose={onClose}>
      <form
        className="stack"
        {...useFormDraft(draft)}
        onSubmit={(event) => {
          event.preventDefault();
          change.mutate(event.currentTarget, { onSuccess: (_, form) => close(form) });
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <Failure error={change.error} />
        <div className="row end">
          <button type="button" onClick={(event) => close(event.currentTarget)}>
            Cancel
          </button>
          <button className={danger ? "danger" : "primary"} disabled={change.isPending}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}
