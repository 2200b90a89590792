import { useId, useState, type ReactNode } from "react";
import { once, useWrite } from "../api/writes";
import { fieldsOf } from "./inputs";
import { Failure } from "./states";

interface DialogProps {
  title: string;
  /** The words on the button that confirms. */
  verb: string;
  /** The words on the button that changes nothing. */
  dismiss?: string;
  danger?: boolean;
  /** False where the change removes what the page shows, and leaves it. */
  refetch?: boolean;
  /** The dialog's draft. It outlives Escape, and ends when it is sent or cancelled. */
  form?: { subject: string; conflicts: unknown[]; end: () => void };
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
        onClick={once(() => {
          onOpen?.();
          setOpen(true);
        })}
      >
        {button}
      </button>
      {open && <Dialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

const showModal = (dialog: HTMLDialogElement | null) => dialog?.showModal();

// Closing the element, rather than removing it, returns the focus to the button.
const close = (inside: Element) => inside.closest("dialog")?.close();

function Dialog({
  title,
  verb,
  dismiss = "Cancel",
  danger,
  refetch,
  form,
  perform,
  children,
  onClose,
}: DialogProps & { onClose: () => void }) {
  const heading = useId();
  const change = useWrite(
    async (element: HTMLFormElement) => {
      await perform(fieldsOf(element));
      close(element);
      form?.end();
    },
    { refetch, subject: form?.subject },
  );
  return (
    <dialog ref={showModal} aria-labelledby={heading} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          change.send(event.currentTarget);
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <Failure error={change.error} />
        <div className="row end">
          <button
            type="button"
            onClick={({ currentTarget }) => {
              close(currentTarget);
              form?.end();
            }}
          >
            {dismiss}
          </button>
          <button
            className={danger ? "danger" : "primary"}
            disabled={change.isPending || Boolean(form?.conflicts.length)}
            onClick={once()}
          >
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

interface WriteButtonProps {
  write: { send: () => void; isPending: boolean };
  className?: string;
  title?: string;
  children: ReactNode;
}

/** A button that changes something at once. */
export function WriteButton({ write, ...button }: WriteButtonProps) {
  return <button disabled={write.isPending} onClick={once(() => write.send())} {...button} />;
}
