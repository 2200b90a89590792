import { Pin, PinOff } from "lucide-react";
import { usePin, type SavedQuery } from "../api/saved";
import { Failure } from "./states";

export function PinButton({ saved }: { saved: SavedQuery }) {
  const { mutate, error } = usePin(saved);
  const label = saved.pinned ? `Unpin ${saved.name}` : `Pin ${saved.name} to the overview`;
  return (
    <>
      <Failure error={error} />
      <button className="quiet" title={label} aria-label={label} onClick={() => mutate()}>
        {saved.pinned ? <PinOff /> : <Pin />}
      </button>
    </>
  );
}
